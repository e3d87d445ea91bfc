#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {

Shape spatial_shape(Value x) {
  require_least_rank(x, 3, "a tensor with a batch, channels and spatial axes");
  return axes_of(x, 2, x.rank());
}

Value per_channel(Value vector, int rank) {
  Shape shape = vector.shape();
  while (std::ssize(shape) < rank - 1) shape.push_back(1);
  return reshape(vector, shape);
}

Sliding::Sliding(const Node& node, Shape input_sizes, Shape kernel_sizes)
    : input(std::move(input_sizes)), kernel(std::move(kernel_sizes)) {
  if (kernel.size() != axes()) {
    fail("the kernel {} does not fit the spatial axes {}", str(kernel), str(input));
  }
  window.strides = entries(node, "strides", axes(), 1);
  window.dilations = entries(node, "dilations", axes(), 1);
  const Integers pads = entries(node, "pads", 2 * axes(), 0);
  const std::string_view mode =
      node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  for (size_t i = 0; i < axes(); ++i) {
    const int64_t stride = window.strides[i];
    if (stride < 1 || window.dilations[i] < 1) fail("strides and dilations must be positive");
    Dim low = mode == "VALID" ? 0 : pads[i], high = mode == "VALID" ? 0 : pads[axes() + i];
    if (mode.starts_with("SAME")) {
      const Dim total = max(floor_div(input[i] - 1, stride) * stride + span(i) - input[i], 0);
      low = floor_div(total + (mode == "SAME_LOWER" ? 1 : 0), 2);
      high = total - low;
    }
    window.low.push_back(low);
    window.high.push_back(high);
  }
}

Sliding filter_sliding(const Node& node, Value x, Value weights) {
  const Shape declared = as_dims(node.integers("kernel_shape", {}));
  if (!declared.empty()) {
    with_shape(weights, joined({axes_of(weights, 0, 2), declared}), "for this kernel_shape, W");
  }
  return {node, spatial_shape(x), spatial_shape(weights)};
}

Shape Sliding::output() const {
  Shape shape;
  for (size_t i = 0; i < axes(); ++i) {
    const Dim padded = input[i] + window.low[i] + window.high[i];
    shape.push_back(floor_div(padded - span(i), window.strides[i]) + 1);
  }
  return shape;
}

Values Sliding::taps(Builder& builder) const {
  const Shape result = output();
  const auto count = static_cast<int64_t>(axes());
  Values all;
  for (int64_t i = 0; i < count; ++i) {
    const Value within = positions(builder, kernel[i], i, 2 * count);
    const Value start = positions(builder, result[i], count + i, 2 * count);
    all.push_back(within * size(builder, window.dilations[i]) +
                  start * size(builder, window.strides[i]));
  }
  return all;
}

}  // namespace tenon::formats::onnx
