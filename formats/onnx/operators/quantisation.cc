// Conversions to and from narrow types, and products of them.
#include <algorithm>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

Value as_float32(Value x) { return convert(x, abstract::float32); }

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

// The nearest level, offset by the zero point. Converting a float to an integer saturates.
Value to_levels(Value x, Value zero, DType dtype) {
  return convert(zero ? round(x) + convert(zero, x.dtype()) : round(x), dtype);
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

// The levels, the scale and the zero point that span x and zero.
Values quantised_to_range(Value x) {
  const Value zero = scalar_like(x, 0);
  const Value low = minimum(reshape(reduce_min(x, range(x.rank())), {}), zero);
  const Value high = maximum(reshape(reduce_max(x, range(x.rank())), {}), zero);
  const Value scale = select(equal(low, high), scalar_like(x, 1), (high - low) / 255);
  const Value origin = to_levels(-low / scale, {}, abstract::uint8);
  return {to_levels(x / scale, origin, abstract::uint8), scale, origin};
}

Values dynamic_quantise_linear(const Node& node) { return quantised_to_range(node[0]); }

// ---- Products of 8-bit integers ----

// A vector that goes with the left operand has an entry for each row.
Value per_row(Value parameter) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? unsqueeze(parameter, {1}) : parameter;
}

Value or_zero(Value zero, Value levels) { return zero ? zero : scalar_like(levels, 0); }

Value integer_product(Value a, Value b, Value a_zero, Value b_zero) {
  Integers added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return squeeze(
      matmul_integer(a.rank() == 1 ? unsqueeze(a, {0}) : a, b.rank() == 1 ? unsqueeze(b, {1}) : b,
                     per_row(or_zero(a_zero, a)), or_zero(b_zero, b)),
      added);
}

Value integer_matmul(const Node& node) {
  return integer_product(node[0], node[1], node.get(2), node.get(3));
}

Value requantised_matmul(const Node& node) {
  const Value sums = integer_product(node[0], node[3], node[2], node[5]);
  const Value scale = per_row(as_float32(node[1])) * as_float32(node[4]) / as_float32(node[6]);
  return to_levels(as_float32(sums) * scale, node[7], node[7].dtype());
}

Value scaled_sums(Value sums, Value a_scale, Value b_scale, Value bias) {
  const Value scale = as_float32(a_scale) * as_float32(b_scale);
  Value y = as_float32(sums) * scale;
  if (bias) y = y + as_float32(with_shape(bias, {y.dim(-1)}, "the bias"));
  return convert(y, b_scale.dtype());
}

// Here a vector goes with the columns on either side, since ONNX Runtime's optimiser writes the two
// scales in any order.
Value integer_matmul_to_float(const Node& node) {
  const Value sums = integer_product(node[0], node[1], node.get(4), node.get(5));
  return scaled_sums(sums, node[2], node[3], node.get(6));
}

Value dynamic_quantise_matmul(const Node& node) {
  const Values a = quantised_to_range(node[0]);
  return scaled_sums(integer_product(a[0], node[1], a[2], node.get(3)), a[1], node[2], node.get(4));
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

// ---- Weights in blocks, packed several to a byte ----

int64_t packed_bits(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, not {}", bits);
  return bits;
}

// Each byte of the last axis as its fields, the lowest first. No step makes more elements than it
// takes, so each is folded even for a large constant.
Value unpacked_fields(Value bytes, int64_t bits) {
  require_least_rank(bytes, 1, "packed values");
  Values fields;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Value moved = shift_right(unsqueeze(bytes, {-1}), scalar_like(bytes, shift));
    fields.push_back(moved & scalar_like(bytes, (1 << bits) - 1));
  }
  Shape shape = bytes.shape();
  shape.back() *= std::ssize(fields);
  return reshape(concat(fields, -1), shape);
}

// The zero points of symmetric weights, as a constant that a backend can pack.
Value middle_levels(Value scales, int64_t bits) {
  Builder& builder = *scales.builder;
  if (!scales.constant()) return full(builder, scales.shape(), 1 << (bits - 1), scales.dtype());
  const std::vector<float> levels(scales.constant()->size(), 1 << (bits - 1));
  const auto constant =
      compiler::Constant::copy_of(abstract::float32, scales.constant()->shape, levels.data());
  return convert(builder.constant(constant), scales.dtype());
}

Value block_matmul(const Node& node) {
  if (node.has(4)) fail("g_idx is not supported; quantise the model without reordering");
  if (node.integer("weight_prepacked", 0))
    fail("weight_prepacked is not supported; save the weights in the portable layout");
  const Value x = node[0];
  const int64_t bits = packed_bits(node), block = node.integer("block_size");
  if (block < 8 || block % 8 != 0) fail("block_size must be a multiple of 8, not {}", block);
  const Dim n = node.integer("N"), k = node.integer("K"), blocks = floor_div(k + block - 1, block);
  node.builder.require(x.dim(-1), Relation::kEqual, k, "the input's last axis must be K");
  Value zeros = node.has(3) ? node[3] : middle_levels(node[2], bits);
  if (zeros.dtype() == abstract::uint8) {
    const Value rows = reshape(zeros, {n, floor_div(blocks * bits + 7, 8)});
    zeros = convert(slice_axis(unpacked_fields(rows, bits), 1, 0, blocks), x.dtype());
  }
  Value y = matmul_quantized(x.rank() == 1 ? unsqueeze(x, {0}) : x,
                             reshape(node[1], {n, blocks, block / 8 * bits}),
                             reshape(node[2], {n, blocks}), reshape(zeros, {n, blocks}), bits);
  if (x.rank() == 1) y = squeeze(y, {0});
  return node.has(5) ? y + with_shape(node[5], {n}, "the bias") : y;
}

// Gathers first, so that only the rows that are asked for are dequantised.
Value block_gather(const Node& node) {
  const int rank = node[0].rank();
  const int64_t along = normalise_axis(node.integer("gather_axis", 0), rank);
  int64_t axis = normalise_axis(node.integer("quantize_axis", 1), rank);
  if (axis == along) fail("gathering along the quantised axis is not supported");
  const int64_t declared_block = node.integer("block_size", 128);
  if (declared_block < 0) fail("block_size must not be negative");
  // A block size of 0 makes the whole axis one block.
  const int64_t block = declared_block ? declared_block : node.known_size(node[0].dim(axis));
  if (axis > along) axis += node[1].rank() - 1;

  // Unlike Gather, an index that is out of range gives zeros.
  const Value given = as_index(node[1]), length = size(node.builder, node[0].dim(along));
  const Value exists = less(given, length) & less_equal(-length, given);
  const Value indices = select(exists, given, scalar_like(given, 0));

  const bool packed = node[0].dtype() == abstract::uint8;
  const auto rows = [&](size_t input) {
    const bool is_shared = node[input].dim(along) == 1;
    const Value picked = gather(node[input], {is_shared ? indices * 0 : indices}, along);
    return as_float32(packed && input != 2 ? unpacked_fields(picked, packed_bits(node)) : picked);
  };
  const Value levels = rows(0);
  const Value blocks =
      iota(node.builder, levels.dim(axis)) / size(node.builder, std::max<int64_t>(block, 1));
  const auto spread = [&](size_t input) {
    if (element_count(node[input].shape()) == 1 && !packed)
      return as_float32(reshape(node[input], {}));
    return gather(rows(input), {blocks}, axis);
  };
  const double middle = packed ? 1 << (packed_bits(node) - 1) : 0;
  const Value zeros = node.has(3) ? spread(3) : scalar_like(levels, middle);
  const Value y = (levels - zeros) * spread(2);
  const Value kept = reshape(exists, joined({exists.shape(), Shape(rank - along - 1, 1)}));
  return convert(select(kept, y, scalar_like(y, 0)), node[2].dtype());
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
    {"com.microsoft.GatherBlockQuantized", block_gather},
    {"com.microsoft.MatMulIntegerToFloat", integer_matmul_to_float},
    {"com.microsoft.MatMulNBits", block_matmul},
    {"com.microsoft.QuantizeLinear", quantise_linear},
};

}  // namespace

Family quantisation_operators() { return kQuantisation; }

}  // namespace tenon::formats::onnx
