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
  const View image = foldable_image(lowering, reshape(plan, x, as_image(x.shape, extent.size())));
  const Window window(lowering, node, image, extent);
  const View result = plan.allocate(lowering.wanted_dtype(node), as_image(shape, extent.size()),
                                    with_last(image.rank(), 1));
  const WindowFoldStep step{.window = window,
                            .fold = node.text("combine") == "max" ? Fold::kMax : Fold::kSum,
                            .epilogue = Epilogue(*reshaped(channels_last(result),
                                                           {window.pixels(), image.shape.back()}))};
  step.add_to(plan, "pool");
  lowering.define(node, reshape(plan, result, shape));
}

const char* decline_pool(const Graph& graph, const Node& node) {
  if (node.dims("window").size() > Window::kMaxAxes) return "more than 3 spatial axes";
  const DType dtype = graph.result(node).dtype;
  const bool chooses_bytes =
      (dtype == ffi::uint8 || dtype == ffi::int8) && node.text("combine") == "max";
  return chooses_bytes ? nullptr : unless_float(graph, node);
}

constexpr Operation kPoolingOperations[] = {
    {.name = "pool", .lower = lower_pool, .decline = decline_pool},
};

}  // namespace

Operations pooling_operations() { return kPoolingOperations; }

}  // namespace tenon::cpu
