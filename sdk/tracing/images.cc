// The layers of nn.h that slide over images.
#include "compiler/ops/ops.h"
#include "sdk/tracing/promotion.h"
#include "tenon/sdk/nn.h"

namespace tenon {
namespace {

using compiler::Integers;

Integers for_each_axis(const PerAxis& given, size_t axes, std::string_view what) {
  if (given.size() == 1) return Integers(axes, given[0]);
  if (given.size() != axes)
    compiler::fail("{} has {} numbers, but there are {} spatial axes", what, given.size(), axes);
  return given;
}

Integers positive_for_each_axis(const PerAxis& given, size_t axes, std::string_view what) {
  Integers all = for_each_axis(given, axes, what);
  for (const int64_t each : all) {
    if (each < 1) compiler::fail("{} must be positive, not {}", what, each);
  }
  return all;
}

size_t spatial_axes(const Array& x, std::string_view layer) {
  if (x.rank() >= 3) return x.rank() - 2;
  compiler::fail("{} takes [batch, channels, ...], and not {}", layer, abstract::str(x.shape()));
}

// Without its padding, if that is "same".
compiler::Window window_from(const PerAxis& stride, const PerAxis& dilation, const Padding& padding,
                             size_t axes) {
  const Integers before = for_each_axis(padding.before, axes, "the padding");
  const Integers after = for_each_axis(padding.after, axes, "the padding");
  return {.strides = positive_for_each_axis(stride, axes, "the stride"),
          .dilations = positive_for_each_axis(dilation, axes, "the dilation"),
          .low = {before.begin(), before.end()},
          .high = {after.begin(), after.end()}};
}

void pad_to_same(compiler::Window& window, const Shape& image, const Integers& extent) {
  for (size_t i = 0; i < extent.size(); ++i) {
    const Dim& length = image[i + 2];
    const Dim last = floor_div(length - 1, window.strides[i]) * window.strides[i];
    const Dim reach = (extent[i] - 1) * window.dilations[i] + 1;
    const Dim total = abstract::max(last + reach - length, 0);
    window.low[i] = floor_div(total, 2);
    window.high[i] = total - window.low[i];
  }
}

// The operands of a convolution. Kernels are chosen by the shape of the weights, so that is fixed.
struct ConvOperands {
  ConvOperands(internal::Trace& trace, const Array& image, const Array& filters) {
    if (filters.rank() != image.rank()) {
      compiler::fail("the weights {} must have as many axes as the image {}",
                     abstract::str(filters.shape()), abstract::str(image.shape()));
    }
    Integers sizes;
    for (const Dim& size : filters.shape()) sizes.push_back(trace.value_of(size));
    extent.assign(sizes.begin() + 2, sizes.end());
    const abstract::DType dtype = internal::strong(internal::promoted({image, filters}));
    x = trace.value(image, dtype);
    weights = trace.value(filters, dtype);
  }

  compiler::Value x, weights;
  Integers extent;
};

Array with_channel_bias(const Array& x, const std::optional<Array>& bias) {
  if (!bias) return x;
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.dim(1);
  return x + reshape(*bias, shape);
}

Array pooled(const Array& x, const PerAxis& window, const PoolOptions& options,
             const char* combine) {
  return internal::traced([&](internal::Trace& trace) {
    const size_t axes = spatial_axes(x, "a pool");
    const Integers extent = positive_for_each_axis(window, axes, "the window");
    compiler::Window sliding = window_from(options.stride.empty() ? window : options.stride,
                                           options.dilation, options.padding, axes);
    if (options.padding.is_same) pad_to_same(sliding, x.shape(), extent);
    return trace.array(pool(trace.value(x), extent, sliding, combine));
  });
}

}  // namespace

Array conv(const Array& x, const Array& weights, const ConvOptions& options) {
  const Array sums = internal::traced([&](internal::Trace& trace) {
    compiler::Window window =
        window_from(options.stride, options.dilation, options.padding, spatial_axes(x, "conv"));
    const ConvOperands operands(trace, x, weights);
    if (options.padding.is_same) pad_to_same(window, x.shape(), operands.extent);
    return trace.array(compiler::conv(operands.x, operands.weights, window, options.groups));
  });
  return with_channel_bias(sums, options.bias);
}

Array conv_transpose(const Array& x, const Array& weights, const ConvOptions& options,
                     const PerAxis& output_padding) {
  const Array sums = internal::traced([&](internal::Trace& trace) {
    const size_t axes = spatial_axes(x, "conv_transpose");
    compiler::Window window = window_from(options.stride, options.dilation, options.padding, axes);
    const ConvOperands operands(trace, x, weights);
    const Integers put_back = for_each_axis(output_padding, axes, "the output's padding");
    for (size_t i = 0; i < axes; ++i) {
      if (options.padding.is_same) {
        const int64_t excess =
            (operands.extent[i] - 1) * window.dilations[i] + 1 - window.strides[i];
        window.low[i] = std::max<int64_t>(excess, 0) / 2;
        window.high[i] = excess - window.low[i];
      }
      window.high[i] -= put_back[i];
    }
    return trace.array(
        compiler::conv_transpose(operands.x, operands.weights, window, options.groups));
  });
  return with_channel_bias(sums, options.bias);
}

Array max_pool(const Array& x, const PerAxis& window, const PoolOptions& options) {
  return pooled(x, window, options, "max");
}

Array avg_pool(const Array& x, const PerAxis& window, const PoolOptions& options) {
  const Array sums = pooled(x * 1.0, window, options, "add");
  if (options.counts_padding) {
    int64_t taps = 1;
    for (const int64_t side : for_each_axis(window, x.rank() - 2, "the window")) taps *= side;
    return sums / taps;
  }
  Shape plane = x.shape();
  plane[0] = plane[1] = 1;
  return sums / pooled(ones(plane, sums.dtype()), window, options, "add");
}

}  // namespace tenon
