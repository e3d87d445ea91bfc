// Operators whose meaning in NumPy is not that of the nearest primitive.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

Value floor_divide(Value a, Value b);
Value modulo(Value a, Value b);          // With the sign of b.
Value matrix_product(Value a, Value b);  // Either may be a vector.

// Sums and products of integers and bools are done in 64 bits.
inline DType sum_dtype(DType dtype) {
  return dtype.code == kDLUInt ? abstract::uint64 : abstract::int64;
}

}  // namespace tenon::compiler
