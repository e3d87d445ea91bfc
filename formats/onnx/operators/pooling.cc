// Pooling over windows and over whole images.
#include <cmath>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

Sliding declared_pooling(const Node& node) {
  return {node, spatial_shape(node[0]), as_dims(node.integers("kernel_shape"))};
}

// With ceil_mode, the end is padded for one more window, if that starts before the padding does.
Sliding effective_pooling(const Node& node) {
  Sliding sliding = declared_pooling(node);
  if (!node.integer("ceil_mode", 0)) return sliding;
  Window& window = sliding.window;
  for (size_t i = 0; i < sliding.axes(); ++i) {
    const int64_t stride = window.strides[i];
    const Dim end = window.low[i] + sliding.input[i];
    const Dim last = min(floor_div(end + window.high[i] - sliding.span(i) + stride - 1, stride),
                         floor_div(end - 1, stride));
    window.high[i] = max(last * stride + sliding.span(i) - end, 0);
  }
  return sliding;
}

Value pooled(const Node& node, Value x, std::string combine) {
  return pool(x, node.integers("kernel_shape"), effective_pooling(node).window, std::move(combine));
}

// Where in x each window first has its maximum, as a position in the whole tensor.
Value maximum_positions(const Node& node, Value maxima) {
  Builder& builder = node.builder;
  const Value x = node[0];
  const Sliding sliding = effective_pooling(node);
  const Value area = size(builder, element_count(sliding.input));
  Values taps = sliding.taps(builder);
  Value inside = size(builder, 1, abstract::boolean), place = size(builder, 0);
  Integers kernel_axes;
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    const Value position = taps[i] - size(builder, sliding.window.low[i]);
    inside = inside & is_inside(position, sliding.input[i]);
    taps[i] = nearest_inside(position, sliding.input[i]);
    place = place * size(builder, sliding.input[i]) + taps[i];
    kernel_axes.push_back(i + 2);
  }
  const Value windows = gather(x, taps, 2);
  const Value found = inside & (equal(windows, unsqueeze(maxima, kernel_axes)) | is_nan(windows));
  Value first = squeeze(reduce_min(select(found, place, area), kernel_axes), kernel_axes);
  if (node.integer("storage_order", 0)) {
    Value rest = first;
    first = size(builder, 0);
    for (size_t i = sliding.axes(); i-- > 0;) {
      const Value length = size(builder, sliding.input[i]);
      first = first * length + rem(rest, length);
      rest = rest / length;
    }
  }
  const Value planes = iota(builder, x.dim(0) * x.dim(1));
  return first + reshape(planes, joined({axes_of(x, 0, 2), Shape(sliding.axes(), 1)})) * area;
}

Values max_pool(const Node& node) {
  const Value y = pooled(node, node[0], "max");
  return {y, node.wants(1) ? maximum_positions(node, y) : Value{}};
}

// The declared padding counts if the model says so; what ceil_mode adds never does.
Value average_pool(const Node& node) {
  const Value sums = pooled(node, widened(node[0]), "add");
  const Window declared = declared_pooling(node).window;
  Sliding counted = effective_pooling(node);
  Window& window = counted.window;
  for (size_t i = 0; i < counted.axes() && node.integer("count_include_pad", 0); ++i) {
    const Dim high = min(window.high[i], declared.high[i]);
    counted.input[i] += window.low[i] + high;
    window.low[i] = 0;
    window.high[i] -= high;
  }
  const Shape none(counted.axes());
  const Value counts = window.low == none && window.high == none
                           ? size(node.builder, element_count(counted.kernel), sums.dtype())
                           : pool(full(node.builder, counted.input, 1, sums.dtype()),
                                  node.integers("kernel_shape"), window, "add");
  return convert(sums / counts, node[0].dtype());
}

Integers spatial_axes(Value x) {
  Integers axes = range(std::ssize(spatial_shape(x)));
  for (int64_t& axis : axes) axis += 2;
  return axes;
}

template <bool global>
Value norm_pool(const Node& node) {
  const double p = node.opset < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  if (p <= 0) fail("p must be positive");
  // An even power needs no abs, which would spoil its second derivative at zero.
  const Value x = widened(node[0]);
  const Value powers = pow(std::fmod(p, 2) == 0 ? x : abs(x), scalar_like(x, p));
  const Value sums = global ? reduce_sum(powers, spatial_axes(x)) : pooled(node, powers, "add");
  return convert(root_of(sums, p), node[0].dtype());
}

Value global_average_pool(const Node& node) {
  return convert(reduce_mean(widened(node[0]), spatial_axes(node[0])), node[0].dtype());
}

Value global_max_pool(const Node& node) { return reduce_max(node[0], spatial_axes(node[0])); }

// The indices are positions in the result, as MaxPool gives them.
Value max_unpool(const Node& node) {
  const Value x = node[0];
  const Sliding sliding = declared_pooling(node);
  Shape shape = axes_of(x, 0, 2);
  for (size_t i = 0; i < sliding.axes(); ++i) {
    shape.push_back((sliding.input[i] - 1) * sliding.window.strides[i] + sliding.kernel[i] -
                    sliding.window.low[i] - sliding.window.high[i]);
  }
  if (node.has(2)) shape = node.sizes(2);
  if (std::ssize(shape) != x.rank()) fail("output_shape must have {} entries", x.rank());
  const Value zeros = full(node.builder, {element_count(shape)}, 0, x.dtype());
  const Value indices = with_shape(node[1], x.shape(), "the indices");
  return reshape(scatter(zeros, x, {indices}, 0, "replace"), shape);
}

constexpr Operator kPools[] = {
    {"AveragePool", average_pool},     {"GlobalAveragePool", global_average_pool},
    {"GlobalLpPool", norm_pool<true>}, {"GlobalMaxPool", global_max_pool},
    {"LpPool", norm_pool<false>},      {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
};

}  // namespace

Family pooling_operators() { return kPools; }

}  // namespace tenon::formats::onnx
