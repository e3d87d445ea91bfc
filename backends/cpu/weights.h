// The right operand of a matrix product, in the form that the kernels read.
#pragma once

#include "backends/cpu/lowering.h"

namespace tenon::cpu {

struct Weights {
  enum class Form {
    kStrided,  // Where it lies. Each product packs the part that it needs.
    kPacked,   // Panels of float32.
    kNarrow,   // Panels in a NarrowFormat.
    kBytes,    // Panels of words, each followed by a row of the columns' sums.
  };

  Form form;
  Tensor tensor;      // When strided, its last axes are [depth, columns]. Otherwise only a buffer.
  int64_t pitch = 0;  // Columns that a panel has room for.
  int64_t panel_bytes = 0;
  int64_t group_bytes = 0;
  NarrowFormat narrow = {};

  // Of one panel of a narrow form.
  int64_t block_bytes() const {
    return ((narrow.bits != 16) + narrow.has_zeros + narrow.block * narrow.bits / 32) * pitch * 4;
  }
};

// For [groups, taps, depth, columns], in which taps and depth together are the rows of a matrix. A
// constant is packed once, and narrowed if it may be and the model's precision asks.
Weights float_weights(Lowering& lowering, const Tensor& b, bool may_narrow);

// For the constant operands of matmul_quantized.
Weights quantized_weights(Lowering& lowering, const Node& node);

// For a constant [depth, columns] of i8, or of u8, which is stored less 128.
Weights byte_weights(Lowering& lowering, const Tensor& b);

}  // namespace tenon::cpu
