// The right operand of a matrix product, in the form that the kernels read.
#pragma once

#include "backends/cpu/ops/formats.h"
#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {

// The columns of the widest instruction set's panel.
inline constexpr int64_t kMaxPanel = 64;

struct Weights {
  const ProductFormat* format;
  // A constant is packed once, and `view` is then only its buffer. Otherwise the last axes of
  // `view` are [depth, columns], and each product packs the part that it needs.
  bool is_packed = false;
  View view;
  int64_t pitch = 0;  // Columns that a panel has room for.
  int64_t panel_bytes = 0;
  Size group_bytes = 0;
  NarrowFormat narrow = {};
  bool is_unsigned = false;  // Bytes that are packed less 128.

  // Of one panel of a NarrowFormat.
  int64_t block_bytes() const {
    const int64_t header = ((narrow.bits != 16) + narrow.has_zeros) * narrow.scale_bytes;
    return (header + narrow.block * narrow.bits / 8) * pitch;
  }
  // The left operand has zeros up to a multiple of this, after each tap.
  int64_t depth_multiple() const { return format->per_word * narrow.block; }
};

// `b` is [groups, taps, depth, columns], in which taps and depth together are the rows of a matrix.
// If it is not constant and has several taps, each must fill whole words.
Weights weights_in(Lowering& lowering, const ProductFormat& format, const View& b);
// The same for a constant that stays, or becomes, float16 or bfloat16 and is multiplied in float32.
Weights half_weights(Lowering& lowering, const View& b, DType dtype);

// A constant [1, 1, depth, columns] of floats, rounded to 8 bits with a scale for each block.
Weights rounded_weights(Lowering& lowering, const ProductFormat& format, const View& b);
// The constant operands of matmul_quantized.
Weights quantized_weights(Lowering& lowering, const ProductFormat& format, const Node& node);
// The constant operand of matmul_blocks.
Weights gguf_weights(Lowering& lowering, const ProductFormat& format, const Node& node);

// Reserves the panels, which `fill(panel, group, first column, columns)` writes when the plan is
// finished. The same constants in the same format are packed once in a region.
using FillPanel = std::function<void(char*, int64_t, int64_t, int64_t)>;
Weights reserve_panels(Lowering& lowering, Weights weights, std::initializer_list<View> constants,
                       int64_t groups, int64_t columns, FillPanel fill);

}  // namespace tenon::cpu
