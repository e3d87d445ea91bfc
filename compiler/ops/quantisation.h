// Quantised values, and products of them.
//
// `quantise` and `dequantise` keep a model's levels, scales and zero points in sight until the
// optimiser has made integer products of them. No backend sees either, and neither is folded.
#pragma once

#include "compiler/ir/operation.h"
#include "compiler/ops/ops.h"

namespace tenon::compiler {

extern const Operation kQuantise, kDequantise;

// round(x / scale) + zero, saturated to i8 or u8. x is float32, and scale and zero are its scalars.
Value quantise(Value x, Value scale, Value zero, DType dtype);

// (levels - zero) * scale in float32, which is also the dtype of those two. They broadcast to the
// levels, after each element has been repeated `block` times along `axis`.
Value dequantise(Value levels, Value scale, Value zero, int64_t axis = 0, int64_t block = 1);

// matmul_quantized, with leave to round x to 8 bits.
Value matmul_quantized_int8(Value x, Value weights, Value scales, Value zeros, int64_t bits);

Value conv_integer(Value x, Value weights, Value x_zero, Value weights_zero, const Window& window,
                   int64_t groups);

}  // namespace tenon::compiler
