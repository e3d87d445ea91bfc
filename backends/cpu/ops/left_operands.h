// The left operand of a product, in the form that the kernels read.
#pragma once

#include "backends/cpu/ops/weights.h"

namespace tenon::cpu {

// For floats, whose last axis is the depth. For kLevels it must be a matrix.
View left_for(Lowering& lowering, const Weights& weights, const View& a);

const ProductFormat& byte_format(const Kernels& kernels);

// Bytes as u8 or i16, which are not yet padded, and their zero point as int32.
struct ByteOperand {
  View levels, zero;
};
ByteOperand byte_operand(Lowering& lowering, const View& levels, const View& zero, DType dtype);

// The zero point of weights as int32, if they still have one once they are packed.
std::optional<View> packed_zero(Lowering& lowering, const View& zero);

}  // namespace tenon::cpu
