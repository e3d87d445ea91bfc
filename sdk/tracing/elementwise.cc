#include <cmath>

#include "compiler/ops/directives.h"
#include "compiler/ops/numpy.h"
#include "compiler/ops/ops.h"
#include "sdk/tracing/promotion.h"
#include "tenon/sdk/functions.h"

namespace tenon {
namespace {

namespace ops = compiler;
using internal::Domain;
using internal::promoted;
using internal::Trace;
using internal::traced;
using Operand = compiler::Value;

// What is made of weak operands alone is still weak, unless it is a bool.
Array result_of(Trace& trace, Operand value, abstract::Promoted type) {
  return trace.array(value, type.is_weak && value.dtype() == type.dtype);
}

Array unary(Operand (*op)(Operand), const Array& x, Domain domain = Domain::kAny) {
  return traced([&](Trace& trace) {
    const abstract::Promoted type = promoted({x}, domain);
    return result_of(trace, op(trace.value(x, type.dtype)), type);
  });
}

Array binary(Operand (*op)(Operand, Operand), const Array& a, const Array& b,
             Domain domain = Domain::kAny) {
  return traced([&](Trace& trace) {
    const abstract::Promoted type = promoted({a, b}, domain);
    const Operand left = trace.value(a, type.dtype);
    return result_of(trace, op(left, trace.value(b, type.dtype)), type);
  });
}

// A number is compared with integers by its value, even if their dtype cannot hold it.
Array compared(Operand (*op)(Operand, Operand), const Array& a, const Array& b) {
  return traced([&](Trace& trace) {
    abstract::DType dtype = promoted({a, b}).dtype;
    const bool has_number = Trace::type_of(a).is_weak || Trace::type_of(b).is_weak;
    if (has_number && is_integer(dtype) && dtype != abstract::uint64) dtype = abstract::int64;
    const Operand left = trace.value(a, dtype);
    return trace.array(op(left, trace.value(b, dtype)));
  });
}

Array real(Operand (*op)(Operand), const Array& x) { return unary(op, x, Domain::kReal); }

Array rounded(Operand (*op)(Operand), const Array& x) {
  return abstract::is_floating(x.dtype()) ? unary(op, x) : x;
}

Operand plus(Operand a, Operand b) { return a.dtype() == abstract::boolean ? a | b : a + b; }
Operand times(Operand a, Operand b) { return a.dtype() == abstract::boolean ? a & b : a * b; }
Operand raised(Operand a, Operand b) {
  return known_scalar(b) == 2.0 && b.rank() == 0 ? a * a : ops::pow(a, b);
}

}  // namespace

Array operator-(const Array& x) { return unary(ops::operator-, x); }
Array operator~(const Array& x) { return unary(ops::operator~, x); }
Array operator+(const Array& a, const Array& b) { return binary(plus, a, b); }
Array operator-(const Array& a, const Array& b) { return binary(ops::operator-, a, b); }
Array operator*(const Array& a, const Array& b) { return binary(times, a, b); }
Array operator/(const Array& a, const Array& b) {
  return binary(ops::operator/, a, b, Domain::kReal);
}
Array operator%(const Array& a, const Array& b) { return binary(ops::modulo, a, b); }
Array operator&(const Array& a, const Array& b) { return binary(ops::operator&, a, b); }
Array operator|(const Array& a, const Array& b) { return binary(ops::operator|, a, b); }
Array operator^(const Array& a, const Array& b) { return binary(ops::operator^, a, b); }
Array operator<<(const Array& a, const Array& b) { return binary(ops::shift_left, a, b); }
Array operator>>(const Array& a, const Array& b) { return binary(ops::shift_right, a, b); }
Array operator<(const Array& a, const Array& b) { return compared(ops::less, a, b); }
Array operator<=(const Array& a, const Array& b) { return compared(ops::less_equal, a, b); }
Array operator>(const Array& a, const Array& b) { return b < a; }
Array operator>=(const Array& a, const Array& b) { return b <= a; }
Array equal(const Array& a, const Array& b) { return compared(ops::equal, a, b); }
Array not_equal(const Array& a, const Array& b) { return ~equal(a, b); }

Array abs(const Array& x) { return unary(ops::abs, x); }
Array sign(const Array& x) { return unary(ops::sign, x); }
Array floor(const Array& x) { return rounded(ops::floor, x); }
Array ceil(const Array& x) { return rounded(ops::ceil, x); }
Array round(const Array& x) { return rounded(ops::round, x); }
Array sqrt(const Array& x) { return real(ops::sqrt, x); }
Array exp(const Array& x) { return real(ops::exp, x); }
Array expm1(const Array& x) { return real(ops::expm1, x); }
Array log(const Array& x) { return real(ops::log, x); }
Array log1p(const Array& x) { return real(ops::log1p, x); }
Array sin(const Array& x) { return real(ops::sin, x); }
Array cos(const Array& x) { return real(ops::cos, x); }
Array tanh(const Array& x) { return real(ops::tanh, x); }
Array erf(const Array& x) { return real(ops::erf, x); }
Array isnan(const Array& x) { return not_equal(x, x); }
Array isfinite(const Array& x) { return abs(x * 1.0) < HUGE_VAL; }
Array floor_divide(const Array& a, const Array& b) { return binary(ops::floor_divide, a, b); }
Array power(const Array& a, const Array& b) { return binary(raised, a, b); }
Array arctan2(const Array& a, const Array& b) { return binary(ops::atan2, a, b, Domain::kReal); }
Array maximum(const Array& a, const Array& b) { return binary(ops::maximum, a, b); }
Array minimum(const Array& a, const Array& b) { return binary(ops::minimum, a, b); }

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

Array matmul(const Array& a, const Array& b) { return binary(ops::matrix_product, a, b); }
Array relu(const Array& x) { return unary(ops::relu, x); }
Array sigmoid(const Array& x) { return real(ops::sigmoid, x); }
Array silu(const Array& x) { return real(ops::silu, x); }
Array gelu(const Array& x) { return real(ops::gelu, x); }
Array stop_gradient(const Array& x) { return unary(ops::stop_gradient, x); }

}  // namespace tenon
