// Conversions to and from narrow types, and products of them.
#include "compiler/ops/quantisation.h"

#include <algorithm>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

// ---- Conversions ----

// A scale or a zero point for the whole of x, for each position on an axis, or for each block of
// positions on it. The first two are made to broadcast against x.
Value aligned_parameter(Value parameter, Value x, int64_t axis, int64_t block) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  axis = normalise_axis(axis, x.rank());
  if (block <= 0) {
    require_rank(parameter, 1, "without block_size, a scale or a zero point");
    const Value spread = per_channel(parameter, x.rank() - static_cast<int>(axis) + 1);
    require_broadcasts(*x.builder, spread.shape(), x.shape());
    return spread;
  }
  const Shape blocks = with_size(x.shape(), axis, floor_div(x.dim(axis) - 1, block) + 1);
  return with_shape(parameter, blocks, "with this block_size, a scale or a zero point");
}

Value aligned_input(const Node& node, size_t input) {
  return aligned_parameter(node[input], node[0], node.integer("axis", 1),
                           node.integer("block_size", 0));
}

// With each block's parameter repeated.
Value spread_input(const Node& node, size_t input) {
  const Value parameter = aligned_input(node, input);
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (block <= 0 || parameter.rank() == 0) return parameter;
  const Value blocks = iota(node.builder, node[0].dim(axis)) / size(node.builder, block);
  return gather(parameter, {blocks}, axis);
}

Value quantise_linear(const Node& node) {
  const DType dtype = node.has(2) ? node[2].dtype() : node.dtype("output_dtype", abstract::uint8);
  if (node.dtype("output_dtype", dtype) != dtype)
    fail("output_dtype is not the zero point's, {}", name(dtype));
  const DType own = node[1].dtype();
  const DType precision =
      node.dtype("precision", is_floating(own) && own.bits >= 16 ? own : abstract::float32);
  const Value scale = convert(spread_input(node, 1), precision);
  const Value zero = node.has(2) ? spread_input(node, 2) : Value{};
  const bool is_per_tensor = scale.rank() == 0 && (!zero || zero.rank() == 0);
  if (is_per_tensor && precision == abstract::float32 && is_integer(dtype) && dtype.bits == 8) {
    return compiler::quantise(as_float32(node[0]), scale,
                              zero ? as_float32(zero) : scalar_like(scale, 0), dtype);
  }
  const Value x = widened(convert(node[0], precision) / scale);
  if (!is_floating(dtype)) return to_levels(x, zero, dtype);
  return cast(zero ? x + convert(zero, x.dtype()) : x, dtype, node.integer("saturate", 1));
}

Value dequantise_linear(const Node& node) {
  const Value scale = as_float32(aligned_input(node, 1));
  const Value zero = node.has(2) ? as_float32(aligned_input(node, 2)) : scalar_like(scale, 0);
  const int64_t block = std::max<int64_t>(node.integer("block_size", 0), 1);
  const bool has_blocks = block > 1 && (scale.rank() > 0 || zero.rank() > 0);
  const int64_t axis = has_blocks ? normalise_axis(node.integer("axis", 1), node[0].rank()) : 0;
  const Value x = compiler::dequantise(node[0], scale, zero, axis, has_blocks ? block : 1);
  const DType own = node[1].dtype().bits >= 16 ? node[1].dtype() : abstract::float32;
  return convert(x, node.dtype("output_dtype", own));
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

Value convolved_bytes(const Node& node, Value x, Value weights, Value x_zero, Value w_zero) {
  w_zero = or_zero(w_zero, weights);
  if (element_count(w_zero.shape()) == 1) w_zero = reshape(w_zero, {});
  return compiler::conv_integer(x, weights, reshape(or_zero(x_zero, x), {}), w_zero,
                                filter_sliding(node, x, weights).window, node.integer("group", 1));
}

Value integer_convolution(const Node& node) {
  return convolved_bytes(node, node[0], node[1], node.get(2), node.get(3));
}

Value requantised_convolution(const Node& node) {
  Value sums = convolved_bytes(node, node[0], node[3], node[2], node[5]);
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
