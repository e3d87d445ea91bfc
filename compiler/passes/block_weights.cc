#include "compiler/passes/block_weights.h"

#include <algorithm>

#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

// The block for weights that have one scale in each column.
constexpr int64_t kWholeColumnBlock = 64;

// The levels of a constant matrix, or of the transpose of one, as they are stored: one to a byte.
struct LevelBytes {
  static std::optional<LevelBytes> of(Value levels) {
    const bool is_transposed = is_a(levels, kTranspose);
    const Constant* const stored = (is_transposed ? levels.operand(0) : levels).constant();
    if (!stored || stored->size() == 0) return std::nullopt;
    const int64_t pitch = stored->shape[1];
    return LevelBytes{.data = static_cast<const uint8_t*>(stored->data.get()),
                      .row_step = is_transposed ? 1 : pitch,
                      .column_step = is_transposed ? pitch : 1};
  }

  const uint8_t* data;
  int64_t row_step, column_step;
};

// u8[n, blocks, bytes], with `offset` added to each level.
Constant packed_levels(const LevelBytes& levels, const Integers& shape, int64_t depth, int bits,
                       int offset) {
  constexpr int64_t kRowsAtOnce = 64;
  const int64_t columns = shape[0], pitch = shape[1] * shape[2], per_byte = 8 / bits;
  std::vector<uint8_t> bytes(columns * pitch);
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t k = first; k < std::min(depth, first + kRowsAtOnce); ++k) {
        const int level = levels.data[k * levels.row_step + j * levels.column_step] + offset;
        bytes[j * pitch + k * bits / 8] |= (level & ((1 << bits) - 1))
                                           << (k & (per_byte - 1)) * bits;
      }
    }
  }
  return Constant::copy_of(abstract::uint8, shape, bytes.data());
}

// [n, blocks], plus `offset`.
Constant by_block(const std::vector<double>& given, const Shape& given_shape, int64_t columns,
                  int64_t blocks, int offset) {
  const int64_t row_step = given_shape.empty() || given_shape[0] == 1 ? 0 : columns;
  const int64_t column_step = given_shape.empty() || given_shape[1] == 1 ? 0 : 1;
  std::vector<float> values;
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t block = 0; block < blocks; ++block) {
      values.push_back(static_cast<float>(given[block * row_step + j * column_step] + offset));
    }
  }
  return Constant::copy_of(abstract::float32, {columns, blocks}, values.data());
}

// A transposition of a large constant is not folded.
std::optional<std::vector<double>> known_matrix(Value x) {
  if (!is_a(x, kTranspose)) return known_reals(x);
  const std::optional<std::vector<double>> stored = known_reals(x.operand(0));
  if (!stored) return std::nullopt;
  const int64_t rows = *x.dim(0).constant(), columns = *x.dim(1).constant();
  std::vector<double> values;
  for (int64_t i = 0; i < rows * columns; ++i)
    values.push_back((*stored)[i % columns * rows + i / columns]);
  return values;
}

}  // namespace

Value product_with_blocks(Value x, const BlockedMatrix& weights) {
  const DType dtype = weights.levels.dtype();
  const int bits = dtype.bits;
  if (!is_integer(dtype) || (bits != 2 && bits != 4 && bits != 8)) return {};
  const int64_t block = weights.block > 1 ? weights.block : kWholeColumnBlock;
  const std::optional<LevelBytes> levels = LevelBytes::of(weights.levels);
  const std::optional<std::vector<double>> scales = known_matrix(weights.scale),
                                           zeros = known_matrix(weights.zero);
  if (!levels || !scales || !zeros || block * bits % 32 != 0) return {};

  const int64_t depth = *weights.levels.dim(0).constant();
  const int64_t columns = *weights.levels.dim(1).constant();
  if (block > 2 * std::max(depth, kWholeColumnBlock)) return {};
  const int64_t blocks = (depth + block - 1) / block;
  const int offset = dtype.code == kDLInt ? 1 << (bits - 1) : 0;
  Builder& builder = *x.builder;
  const Value packed = builder.constant(
      packed_levels(*levels, {columns, blocks, block * bits / 8}, depth, bits, offset));
  const Value scale =
      builder.constant(by_block(*scales, weights.scale.shape(), columns, blocks, 0));
  const Value zero =
      builder.constant(by_block(*zeros, weights.zero.shape(), columns, blocks, offset));
  return matmul_quantized(x, packed, convert(scale, x.dtype()), convert(zero, x.dtype()), bits);
}

}  // namespace tenon::compiler
