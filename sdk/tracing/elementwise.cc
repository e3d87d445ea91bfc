#include <cmath>

#include "compiler/numpy/ufuncs.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/ops.h"
#include "sdk/tracing/promotion.h"
#include "tenon/sdk/functions.h"

namespace tenon {
namespace {

namespace ufuncs = compiler::numpy::ufuncs;
using compiler::numpy::Ufunc;
using internal::promoted;
using internal::Trace;
using internal::traced;
using Operand = compiler::Value;

// What is made of weak operands alone is still weak, unless it is a bool.
Array applied(const Ufunc& function, const Arrays& operands) {
  return traced([&](Trace& trace) {
    const abstract::Promoted type = promoted(operands, function.domain);
    compiler::Values values;
    for (const Array& x : operands) values.push_back(trace.value(x, type.dtype));
    const Operand result = function(values);
    return trace.array(result, type.is_weak && result.dtype() == type.dtype);
  });
}

}  // namespace

Array operator-(const Array& x) { return applied(ufuncs::kNegative, {x}); }
Array operator~(const Array& x) { return applied(ufuncs::kInvert, {x}); }
Array operator+(const Array& a, const Array& b) { return applied(ufuncs::kAdd, {a, b}); }
Array operator-(const Array& a, const Array& b) { return applied(ufuncs::kSubtract, {a, b}); }
Array operator*(const Array& a, const Array& b) { return applied(ufuncs::kMultiply, {a, b}); }
Array operator/(const Array& a, const Array& b) { return applied(ufuncs::kDivide, {a, b}); }
Array operator%(const Array& a, const Array& b) { return applied(ufuncs::kRemainder, {a, b}); }
Array operator&(const Array& a, const Array& b) { return applied(ufuncs::kAnd, {a, b}); }
Array operator|(const Array& a, const Array& b) { return applied(ufuncs::kOr, {a, b}); }
Array operator^(const Array& a, const Array& b) { return applied(ufuncs::kXor, {a, b}); }
Array operator<<(const Array& a, const Array& b) { return applied(ufuncs::kShiftLeft, {a, b}); }
Array operator>>(const Array& a, const Array& b) { return applied(ufuncs::kShiftRight, {a, b}); }
Array operator<(const Array& a, const Array& b) { return applied(ufuncs::kLess, {a, b}); }
Array operator<=(const Array& a, const Array& b) { return applied(ufuncs::kLessEqual, {a, b}); }
Array operator>(const Array& a, const Array& b) { return applied(ufuncs::kGreater, {a, b}); }
Array operator>=(const Array& a, const Array& b) { return applied(ufuncs::kGreaterEqual, {a, b}); }
Array equal(const Array& a, const Array& b) { return applied(ufuncs::kEqual, {a, b}); }
Array not_equal(const Array& a, const Array& b) { return applied(ufuncs::kNotEqual, {a, b}); }

Array abs(const Array& x) { return applied(ufuncs::kAbsolute, {x}); }
Array sign(const Array& x) { return applied(ufuncs::kSign, {x}); }
Array floor(const Array& x) { return applied(ufuncs::kFloor, {x}); }
Array ceil(const Array& x) { return applied(ufuncs::kCeil, {x}); }
Array round(const Array& x) { return applied(ufuncs::kRound, {x}); }
Array sqrt(const Array& x) { return applied(ufuncs::kSqrt, {x}); }
Array exp(const Array& x) { return applied(ufuncs::kExp, {x}); }
Array expm1(const Array& x) { return applied(ufuncs::kExpm1, {x}); }
Array log(const Array& x) { return applied(ufuncs::kLog, {x}); }
Array log1p(const Array& x) { return applied(ufuncs::kLog1p, {x}); }
Array sin(const Array& x) { return applied(ufuncs::kSin, {x}); }
Array cos(const Array& x) { return applied(ufuncs::kCos, {x}); }
Array tanh(const Array& x) { return applied(ufuncs::kTanh, {x}); }
Array erf(const Array& x) { return applied(ufuncs::kErf, {x}); }
Array isnan(const Array& x) { return not_equal(x, x); }
Array isfinite(const Array& x) { return abs(x * 1.0) < HUGE_VAL; }
Array floor_divide(const Array& a, const Array& b) { return applied(ufuncs::kFloorDivide, {a, b}); }
Array power(const Array& a, const Array& b) { return applied(ufuncs::kPower, {a, b}); }
Array arctan2(const Array& a, const Array& b) { return applied(ufuncs::kArctan2, {a, b}); }
Array maximum(const Array& a, const Array& b) { return applied(ufuncs::kMaximum, {a, b}); }
Array minimum(const Array& a, const Array& b) { return applied(ufuncs::kMinimum, {a, b}); }

Array where(const Array& condition, const Array& a, const Array& b) {
  return traced([&](Trace& trace) {
    const abstract::DType dtype = internal::strong(promoted({a, b}));
    const Operand chosen = trace.value(condition, abstract::boolean), first = trace.value(a, dtype);
    return trace.array(select(chosen, first, trace.value(b, dtype)));
  });
}

Array astype(const Array& x, DType dtype) {
  return traced([&](Trace& trace) { return trace.array(trace.value(x, dtype)); });
}

Array matmul(const Array& a, const Array& b) { return applied(ufuncs::kMatmul, {a, b}); }
Array relu(const Array& x) { return applied(ufuncs::kRelu, {x}); }
Array sigmoid(const Array& x) { return applied(ufuncs::kSigmoid, {x}); }
Array silu(const Array& x) { return applied(ufuncs::kSilu, {x}); }
Array gelu(const Array& x) { return applied(ufuncs::kGelu, {x}); }
Array stop_gradient(const Array& x) { return applied({.unary = compiler::stop_gradient}, {x}); }

}  // namespace tenon
