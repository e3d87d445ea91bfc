#include <algorithm>

#include "backends/cpu/ops/planes.h"
#include "backends/cpu/ops/window_fold.h"

namespace tenon::cpu {
namespace {

// The axis before the window's serves as channels, and any before that as the batch.
Shape as_image(const Shape& shape, size_t spatial_axes) {
  const auto spatial = shape.end() - static_cast<int64_t>(spatial_axes);
  const auto channel = spatial == shape.begin() ? spatial : spatial - 1;
  Shape image = {product({shape.begin(), channel}), product({channel, spatial})};
  image.insert(image.end(), spatial, shape.end());
  return image;
}

void lower_pool(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const Shape extent = plan.sizes().of(node.dims("window")), shape = lowering.result_shape(node);
  const View& x = lowering.operand(node, 0);
  const View image = channels_last(reshape(plan, x, as_image(x.shape, extent.size())));
  const Window plain(lowering, node, image, extent);
  const Fold fold = node.text("combine") == "max" ? Fold::kMax : Fold::kSum;
  const Size channels = image.shape.back();
  if (suits_planes(plain, {channels, plain.taps(), 1, 1})) {
    return lowering.define(node, reshape(plan, pool_planes(lowering, plain, fold), shape));
  }

  const Window window(foldable_image(lowering, image), plain.axes());
  const auto add = [&](Epilogue epilogue) {
    WindowFoldStep{
        .window = window, .channels = channels, .fold = fold, .epilogue = std::move(epilogue)}
        .add_to(plan, "pool");
  };
  const Axes order = with_last(image.rank(), 1);
  if (x.rank() == image.rank() && !unless_float(lowering.graph, node)) {
    return add(Epilogue(lowering, node, order));
  }
  const View result =
      plan.allocate(lowering.wanted_dtype(node), as_image(shape, extent.size()), order);
  add(Epilogue(*reshaped(channels_last(result), {window.pixels(), channels})));
  lowering.define(node, reshape(plan, result, shape));
}

const char* decline_pool(const Graph& graph, const Node& node) {
  if (node.dims("window").size() > Window::kMaxAxes) return "more than 3 spatial axes";
  const DType dtype = graph.result(node).dtype;
  const bool chooses_bytes =
      (dtype == ffi::uint8 || dtype == ffi::int8) && node.text("combine") == "max";
  return chooses_bytes ? nullptr : unless_float(graph, node);
}

// A task has some channels of one image, since the windows of neighbouring pixels overlap.
struct MaxPoolGradientStep {
  static constexpr int64_t kPixelsAtOnce = 64, kStrip = 256;

  void operator()(const Frame& frame) const {
    const View& image = window.image();
    const int64_t batch = frame(image.shape[0]), channels = frame(image.shape.back());
    if (batch == 0 || channels == 0) return;
    const int64_t pixels = frame(window.pixels()) / batch, taps = frame(window.taps());
    const int64_t strips = divide_up(channels, kStrip),
                  area = frame(image.count()) / (batch * channels);
    const Window::Call sliding = window.at(frame);
    frame.team.run(batch * strips, (area + pixels * taps) * (1 + std::min(channels, kStrip) / 8),
                   [&](Share& share) {
                     float* const padding = frame.scratch(share);
                     const char** const table = window.table_in(frame, frame.scratch<char>(share));
                     std::fill_n(padding, channels, -INFINITY);
                     for (int64_t task; share.take(task);) {
                       const int64_t item = task / strips, offset = task % strips * kStrip;
                       WindowCotangents job{.windows = reinterpret_cast<const float**>(table),
                                            .taps = taps,
                                            .offset = offset,
                                            .channels = std::min(kStrip, channels - offset),
                                            .pitch = frame(cotangent.strides[0])};
                       for (int64_t i = item * area; i < (item + 1) * area; ++i)
                         std::fill_n(frame.data<float>(result) + i * channels + offset,
                                     job.channels, 0.f);
                       for (int64_t first = item * pixels; first < (item + 1) * pixels;
                            first += kPixelsAtOnce) {
                         job.pixels = std::min(kPixelsAtOnce, (item + 1) * pixels - first);
                         job.cotangent = frame.data<float>(cotangent) + first * job.pitch + offset;
                         sliding.locate(first, job.pixels, reinterpret_cast<char*>(padding), table);
                         frame.kernels.route_to_greatest(job, padding, frame.data<float>(image),
                                                         frame.data<float>(result));
                       }
                     }
                   });
  }

  Window window;  // Its image is dense, as the result is.
  View cotangent, result;
};

void lower_max_pool_gradient(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const Shape extent = plan.sizes().of(node.dims("window")), shape = lowering.result_shape(node);
  const auto as_pixels = [&](size_t i) {
    const View x = lowering.computed(lowering.operand(node, i));
    return channels_last(reshape(plan, x, as_image(x.shape, extent.size())));
  };
  const View image = dense(plan, as_pixels(0));
  const MaxPoolGradientStep step{
      .window = Window(lowering, node, image, extent, lowering.operand(node, 1).shape),
      .cotangent = as_rows(plan, as_pixels(1)),
      .result =
          plan.allocate(ffi::float32, as_image(shape, extent.size()), with_last(image.rank(), 1))};
  plan.add(node.op, {image, step.cotangent, step.result}, step,
           step.window.scratch_bytes(MaxPoolGradientStep::kPixelsAtOnce));
  lowering.define(node, reshape(plan, step.result, shape));
}

constexpr Operation kPoolingOperations[] = {
    {.name = "pool", .lower = lower_pool, .decline = decline_pool, .has_epilogue = true},
    {.name = "max_pool_gradient", .lower = lower_max_pool_gradient, .decline = decline_pool},
};

}  // namespace

Operations pooling_operations() { return kPoolingOperations; }

}  // namespace tenon::cpu
