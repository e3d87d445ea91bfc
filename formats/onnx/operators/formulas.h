// Lowerings that several families share.
#pragma once

#include "compiler/ops/rules.h"
#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

inline Value greater(Value a, Value b) { return less(b, a); }
inline Value is_nan(Value x) { return ~equal(x, x); }
inline Value clamp(Value x, double low, double high) {
  return minimum(maximum(x, scalar_like(x, low)), scalar_like(x, high));
}

// log(1 + exp(x)), without overflow.
Value softplus(Value x);

// ONNX's Cast. With `saturate`, what is too large for an 8-bit float becomes its largest value.
Value cast(Value x, DType dtype, bool saturate = true);

// NumPy's matmul, which takes vectors too.
Value matrix_product(Value a, Value b);

// The sizes of the axes from `first` up to `last`.
Shape axes_of(Value x, int64_t first, int64_t last);

// The matrix whose columns are the axes from `axis` on.
Value as_matrix(Value x, int64_t axis);

// 0, 1, ... along one axis of a tensor of this rank, whose other sizes are 1.
Value positions(Builder& builder, const Dim& length, int64_t axis, int64_t rank);

Value flip(Value x, int64_t axis);

// ONNX's GatherElements.
Value gather_elements(Value x, Value indices, int64_t axis);

}  // namespace tenon::formats::onnx
