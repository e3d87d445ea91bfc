// ONNX Runtime's operators on weights in blocks, packed several to a byte.
#include <algorithm>

#include "compiler/ops/quantisation.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"

namespace tenon::formats::onnx {
namespace {

int64_t packed_bits(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, not {}", bits);
  return bits;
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
  constexpr int64_t kInt8Accuracy = 4;
  const auto multiply = node.integer("accuracy_level", 0) == kInt8Accuracy
                            ? compiler::matmul_quantized_int8
                            : compiler::matmul_quantized;
  Value y = multiply(x.rank() == 1 ? unsqueeze(x, {0}) : x,
                     reshape(node[1], {n, blocks, block / 8 * bits}), reshape(node[2], {n, blocks}),
                     reshape(zeros, {n, blocks}), bits);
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

// The values of bitsandbytes' 4-bit codes, by quant_type: a float, or the quantiles of a normal.
Reals four_bit_values(int64_t kind) {
  if (kind == 0) {
    Reals values{0, 1. / 192, 2. / 3, 1, 1. / 3, 1. / 2, 1. / 6, 1. / 4};
    for (int i = 0; i < 8; ++i) values.push_back(-values[i]);
    return values;
  }
  if (kind != 1) fail("quant_type must be 0 or 1, not {}", kind);
  return {-1,
          -0.6961928009986877,
          -0.5250730514526367,
          -0.39491748809814453,
          -0.28444138169288635,
          -0.18477343022823334,
          -0.09105003625154495,
          0,
          0.07958029955625534,
          0.16093020141124725,
          0.24611230194568634,
          0.33791524171829224,
          0.44070982933044434,
          0.5626170039176941,
          0.7229568362236023,
          1};
}

// The blocks run on from one row of the weights into the next, and a byte's high half comes first.
Value coded_matmul(const Node& node) {
  node.refuse_option("training_mode");
  if (!node.integer("transB", 1)) fail("a transB of 0 is not supported");
  const Dim n = node.integer("N"), k = node.integer("K");
  const int64_t block = node.integer("block_size");
  if (block < 2 || block % 2 != 0) fail("block_size must be even, not {}", block);
  const Dim blocks = floor_div(n * k - 1, block) + 1, length = floor_div(n * k + 1, 2);
  const Value given = with_shape(node[1], {length}, "B");
  const Value bytes = pad(given, scalar_like(given, 0), {0}, {blocks * (block / 2) - length});
  const Value halves = flip(unpacked_fields(unsqueeze(bytes, {1}), 4), 1);
  const Value table = real_vector(node.builder, four_bit_values(node.integer("quant_type")));
  const Value units =
      reshape(gather(table, {convert(halves, abstract::int32)}, 0), {blocks, block});
  const Value scaled = units * unsqueeze(as_float32(with_shape(node[2], {blocks}, "absmax")), {1});
  const Value flat = slice_axis(reshape(scaled, {blocks * block}), 0, 0, n * k);
  const Value weights = convert(reshape(flat, {n, k}), node[0].dtype());
  return matrix_product(node[0], transpose(weights, {1, 0}));
}

constexpr Operator kBlockWeights[] = {
    {"com.microsoft.GatherBlockQuantized", block_gather},
    {"com.microsoft.MatMulBnb4", coded_matmul},
    {"com.microsoft.MatMulNBits", block_matmul},
};

}  // namespace

Family block_weight_operators() { return kBlockWeights; }

}  // namespace tenon::formats::onnx
