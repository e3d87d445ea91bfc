// Operators whose meaning in NumPy is not that of the nearest primitive.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler::numpy {

Value floor_divide(Value a, Value b);
Value modulo(Value a, Value b);          // With the sign of b.
Value matrix_product(Value a, Value b);  // Either may be a vector.

Value clamp(Value x, double low, double high);

}  // namespace tenon::compiler::numpy
