// Conversions to and from narrow types, and products of them.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

// ---- Conversions ----

// A scale or a zero point for the whole of x, for each position on an axis, or for each block of
// positions on it, made to broadcast against x.
Value spread_over(Value parameter, Value x, int64_t axis, int64_t block) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  axis = normalise_axis(axis, x.rank());
  if (block <= 0) {
    require_rank(parameter, 1, "without block_size, a scale or a zero point");
    const Value spread = per_channel(parameter, x.rank() - static_cast<int>(axis) + 1);
    require_broadcasts(*x.builder, spread.shape(), x.shape());
    return spread;
  }
  const Shape blocks = with_size(x.shape(), axis, floor_div(x.dim(axis) - 1, block) + 1);
  parameter = with_shape(parameter, blocks, "with this block_size, a scale or a zero point");
  return gather(parameter, {iota(*x.builder, x.dim(axis)) / size(*x.builder, block)}, axis);
}

Value spread_input(const Node& node, size_t input) {
  return spread_over(node[input], node[0], node.integer("axis", 1), node.integer("block_size", 0));
}

Value quantise_linear(const Node& node) {
  const DType dtype = node.has(2) ? node[2].dtype() : node.dtype("output_dtype", abstract::uint8);
  if (node.dtype("output_dtype", dtype) != dtype)
    fail("output_dtype is not the zero point's, {}", name(dtype));
  const DType own = node[1].dtype();
  const DType precision =
      node.dtype("precision", is_floating(own) && own.bits >= 16 ? own : abstract::float32);
  const Value x = widened(convert(node[0], precision) / convert(spread_input(node, 1), precision));
  const Value zero = node.has(2) ? spread_input(node, 2) : Value{};
  if (!is_floating(dtype)) return to_levels(x, zero, dtype);
  return cast(zero ? x + convert(zero, x.dtype()) : x, dtype, node.integer("saturate", 1));
}

Value dequantise_linear(const Node& node) {
  Value x = as_float32(node[0]);
  if (node.has(2)) x = x - as_float32(spread_input(node, 2));
  const DType own = node[1].dtype().bits >= 16 ? node[1].dtype() : abstract::float32;
  return convert(x * as_float32(spread_input(node, 1)), node.dtype("output_dtype", own));
}

Values dynamic_quantise_linear(const Node& node) { return quantised_to_range(node[0]); }

// ---- Products of 8-bit integers ----

Value integer_matmul(const Node& node) {
  return integer_product(node[0], node[1], node.get(2), node.get(3));
}

Value requantised_matmul(const Node& node) {
  const Value sums = integer_product(node[0], node[3], node[2], node[5]);
  const Value scale = per_row(as_float32(node[1])) * as_float32(node[4]) / as_float32(node[6]);
  return to_levels(as_float32(sums) * scale, node[7], node[7].dtype());
}

// Here a vector goes with the columns on either side, since ONNX Runtime's optimiser writes the two
// scales in any order.
Value integer_matmul_to_float(const Node& node) {
  const Value sums = integer_product(node[0], node[1], node.get(4), node.get(5));
  return scaled_sums(sums, node[2], node[3], node.get(6));
}

Value dynamic_quantise_matmul(const Node& node) {
  const Value y =
      dynamic_product(node[0], {.levels = node[1], .scale = node[2], .zero = node.get(3)});
  return node.has(4) ? y + with_shape(node[4], {y.dim(-1)}, "the bias") : y;
}

// A product with the unfolded input, for which backends have integer kernels.
Value unfolded_convolution(const Node& node, Value x, Value weights, Value x_zero, Value w_zero) {
  const Sliding sliding = filter_sliding(node, x, weights);
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) fail("group must be positive");
  const Shape output = sliding.output();
  const Dim features = floor_div(weights.dim(0), groups);
  const Dim depth = weights.dim(1) * element_count(sliding.kernel);
  x_zero = reshape(or_zero(x_zero, x), {});
  w_zero = per_row(or_zero(w_zero, weights));
  if (w_zero.rank() > 0) w_zero = reshape(w_zero, {groups, features, 1});
  const Value padded =
      pad(x, x_zero, joined({{0, 0}, sliding.window.low}), joined({{0, 0}, sliding.window.high}));
  const Value columns = reshape(gather(padded, sliding.taps(node.builder), 2),
                                {x.dim(0), groups, depth, element_count(output)});
  return reshape(
      matmul_integer(reshape(weights, {groups, features, depth}), columns, w_zero, x_zero),
      joined({{x.dim(0), weights.dim(0)}, output}));
}

Value integer_convolution(const Node& node) {
  return unfolded_convolution(node, node[0], node[1], node.get(2), node.get(3));
}

Value requantised_convolution(const Node& node) {
  Value sums = unfolded_convolution(node, node[0], node[3], node[2], node[5]);
  if (node.has(8))
    sums = sums + per_channel(with_shape(node[8], {sums.dim(1)}, "the bias"), sums.rank());
  const Value scale = per_channel(node[1] * node[4] / node[6], sums.rank());
  return to_levels(as_float32(sums) * scale, node[7], node[7].dtype());
}

constexpr Operator kQuantisation[] = {
    {"ConvInteger", integer_convolution},
    {"DequantizeLinear", dequantise_linear},
    {"DynamicQuantizeLinear", dynamic_quantise_linear},
    {"MatMulInteger", integer_matmul},
    {"QLinearConv", requantised_convolution},
    {"QLinearMatMul", requantised_matmul},
    {"QuantizeLinear", quantise_linear},
    {"com.microsoft.DequantizeLinear", dequantise_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantise_matmul},
    {"com.microsoft.MatMulIntegerToFloat", integer_matmul_to_float},
    {"com.microsoft.QuantizeLinear", quantise_linear},
};

}  // namespace

Family quantisation_operators() { return kQuantisation; }

}  // namespace tenon::formats::onnx
