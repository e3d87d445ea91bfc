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

constexpr Operation kPoolingOperations[] = {
    {.name = "pool", .lower = lower_pool, .decline = decline_pool, .has_epilogue = true},
};

}  // namespace

Operations pooling_operations() { return kPoolingOperations; }

}  // namespace tenon::cpu
