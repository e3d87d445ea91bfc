#include "compiler/numpy/arithmetic.h"

#include "compiler/ops/ops.h"

namespace tenon::compiler::numpy {
namespace {

// Whether rem's result, which has the sign of a, must move by b to have the sign of b.
Value needs_correction(Value remainder, Value b) {
  const Value zero = scalar_like(b, 0);
  return ~equal(remainder, zero) & (less(remainder, zero) ^ less(b, zero));
}

}  // namespace

Value floor_divide(Value a, Value b) {
  const Value remainder = rem(a, b),
              correction = convert(needs_correction(remainder, b), a.dtype());
  if (!is_floating(a.dtype())) return a / b - correction;
  // floor(a / b) is one too large when the quotient rounds up to a whole number, as 1 / 0.1 does.
  const Value quotient =
      select(equal(b, scalar_like(b, 0)), a / b, (a - remainder) / b - correction);
  return round(quotient);
}

Value modulo(Value a, Value b) {
  const Value remainder = rem(a, b);
  return select(needs_correction(remainder, b), remainder + b, remainder);
}

Value clamp(Value x, double low, double high) {
  return minimum(maximum(x, scalar_like(x, low)), scalar_like(x, high));
}

Value matrix_product(Value a, Value b) {
  if (a.dtype() == abstract::boolean && b.dtype() == abstract::boolean) {
    const Value left = convert(a, abstract::float32);
    return convert(matrix_product(left, convert(b, abstract::float32)), abstract::boolean);
  }
  if (b.rank() == 1 && a.rank() > 0) return squeeze(matrix_product(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1 && b.rank() > 0) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  return matmul(a, b);
}

}  // namespace tenon::compiler::numpy
