// Elementwise arithmetic, comparisons and logic.
#include <cmath>
#include <numbers>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

using Binary = Value (*)(Value, Value);

// Before opset 7, `axis` said where the second operand's axes lie among the first's.
Value aligned_operand(const Node& node) {
  const Value a = node[0], b = node[1];
  if (node.opset >= 7 || !node.integer("broadcast", 0) || !node.has_attribute("axis")) return b;
  Shape shape = b.shape();
  const int64_t rank = a.rank() - normalise_axis(node.integer("axis"), a.rank());
  shape.resize(std::max<int64_t>(rank, b.rank()), 1);
  return reshape(b, shape);
}

template <Binary function>
Value binary(const Node& node) {
  return function(node[0], aligned_operand(node));
}

template <Binary function>
Value variadic(const Node& node) {
  Value total = node[0];
  for (size_t i = 1; i < node.inputs().size(); ++i) total = function(total, node[i]);
  return total;
}

Value sum_of(Value a, Value b) { return a + b; }
Value product_of(Value a, Value b) { return a * b; }
Value quotient_of(Value a, Value b) { return a / b; }
Value both(Value a, Value b) { return a & b; }
Value either(Value a, Value b) { return a | b; }
Value just_one(Value a, Value b) { return a ^ b; }
Value inverted(Value x) { return ~x; }
Value negated(Value x) { return -x; }
Value difference(Value a, Value b) { return a - b; }
Value greater_equal(Value a, Value b) { return less_equal(b, a); }

// In float32 or wider, so that no partial sum overflows or is rounded.
Value wide_sum_of_inputs(const Node& node) {
  Value total = widened(node[0]);
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    common_dtype(Values{node[0], node[i]}, Takes::kNumbers);
    total = total + widened(node[i]);
  }
  return total;
}

Value sum_of_inputs(const Node& node) { return convert(wide_sum_of_inputs(node), node[0].dtype()); }

Value mean_of_inputs(const Node& node) {
  const auto count = static_cast<double>(node.inputs().size());
  return convert(wide_sum_of_inputs(node) / count, node[0].dtype());
}

// The operands may differ in dtype, and the result has the base's.
Value power(Value base, Value exponent) {
  if (exponent.dtype() == base.dtype()) return pow(base, exponent);
  const bool is_fractional = is_floating(exponent.dtype()) && !is_floating(base.dtype());
  const Value wide = is_fractional ? convert(base, abstract::float64) : widened(base);
  return convert(pow(wide, convert(exponent, wide.dtype())), base.dtype());
}

// Without fmod, the result has the sign of the divisor, even when it is zero.
Value modulo(const Node& node) {
  const Value a = node[0], b = node[1];
  if (node.integer("fmod", 0)) return rem(a, b);
  const Value remainder = numpy::modulo(a, b);
  if (!is_floating(a.dtype())) return remainder;
  // Adding to +0, or subtracting from it, gives +0 for either zero.
  const Value zero = scalar_like(a, 0);
  return select(less(b, zero), -(zero - remainder), zero + remainder);
}

Value bit_shift(const Node& node) {
  if (!node.find_attribute("direction")) fail("needs the attribute \"direction\"");
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? shift_left(node[0], node[1]) : shift_right(node[0], node[1]);
}

Value is_inf(const Node& node) {
  const Value x = widened(node[0]);
  const auto detects = [&](std::string_view attribute, double infinity) {
    if (node.integer(attribute, 1)) return equal(x, scalar_like(x, infinity));
    return full(node.builder, x.shape(), 0, abstract::boolean);
  };
  return detects("detect_positive", INFINITY) | detects("detect_negative", -INFINITY);
}

Value where(const Node& node) { return select(node[0], node[1], node[2]); }

Value reciprocal(Value x) { return 1 / x; }

// Opset 9 also took integers.
Value error_function(Value x) {
  return is_integer(x.dtype()) ? convert(erf(convert(x, abstract::float64)), x.dtype()) : erf(x);
}

Value tangent(Value x, const Node&) { return sin(x) / cos(x); }
Value arc_sine(Value x, const Node&) { return atan2(x, sqrt((1 - x) * (1 + x))); }
Value arc_cosine(Value x, const Node&) { return atan2(sqrt((1 - x) * (1 + x)), x); }
Value arc_tangent(Value x, const Node&) { return atan2(x, scalar_like(x, 1)); }

// These two go by the half angle, since exp(x) overflows before they do.
Value hyperbolic_sine(Value x, const Node&) {
  const Value half = x * 0.5;
  return (expm1(half) - expm1(-half)) * ((exp(half) + exp(-half)) * 0.5);
}

Value hyperbolic_cosine(Value x, const Node&) {
  const Value up = exp(x * 0.5), down = exp(x * -0.5);
  return up * 0.5 * up + down * 0.5 * down;
}

// Beyond this, asinh(x) and acosh(x) are log(2x) to the last bit, and their formulas overflow.
constexpr double kHuge = 0x1p28;

Value unless_huge(Value x, Value (*formula)(Value)) {
  const Value huge = scalar_like(x, kHuge);
  return select(greater(x, huge), log(maximum(x, huge)) + std::numbers::ln2,
                formula(minimum(x, huge)));
}

Value area_sine(Value x, const Node&) {
  const Value negative = less(x, scalar_like(x, 0));
  const Value magnitude = unless_huge(
      select(negative, -x, x), [](Value y) { return log1p(y + y * y / (1 + sqrt(1 + y * y))); });
  return select(negative, -magnitude, magnitude);
}

Value area_cosine(Value x, const Node&) {
  return unless_huge(x, [](Value y) { return log1p((y - 1) + sqrt(y - 1) * sqrt(y + 1)); });
}

Value area_tangent(Value x, const Node&) { return (log1p(x) - log1p(-x)) * 0.5; }

constexpr Operator kArithmetic[] = {
    {"Abs", unary<abs>},
    {"Acos", widely<arc_cosine>},
    {"Acosh", widely<area_cosine>},
    {"Add", binary<sum_of>},
    {"And", binary<both>},
    {"Asin", widely<arc_sine>},
    {"Asinh", widely<area_sine>},
    {"Atan", widely<arc_tangent>},
    {"Atanh", widely<area_tangent>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<both>},
    {"BitwiseNot", unary<inverted>},
    {"BitwiseOr", binary<either>},
    {"BitwiseXor", binary<just_one>},
    {"Ceil", unary<ceil>},
    {"Cos", unary<cos>},
    {"Cosh", widely<hyperbolic_cosine>},
    {"Div", binary<quotient_of>},
    {"Equal", binary<equal>},
    {"Erf", unary<error_function>},
    {"Exp", unary<exp>},
    {"Expm1", unary<expm1>},
    {"Floor", unary<floor>},
    {"Greater", binary<greater>},
    {"GreaterOrEqual", binary<greater_equal>},
    {"IsInf", is_inf},
    {"IsNaN", unary<is_nan>},
    {"Less", binary<less>},
    {"LessOrEqual", binary<less_equal>},
    {"Log", unary<log>},
    {"Log1p", unary<log1p>},
    {"Max", variadic<maximum>},
    {"Mean", mean_of_inputs},
    {"Min", variadic<minimum>},
    {"Mod", modulo},
    {"Mul", binary<product_of>},
    {"Neg", unary<negated>},
    {"Not", unary<inverted>},
    {"Or", binary<either>},
    {"Pow", binary<power>},
    {"Reciprocal", unary<reciprocal>},
    {"Round", unary<round>},
    {"Sign", unary<sign>},
    {"Sin", unary<sin>},
    {"Sinh", widely<hyperbolic_sine>},
    {"Sqrt", unary<sqrt>},
    {"Sub", binary<difference>},
    {"Sum", sum_of_inputs},
    {"Tan", widely<tangent>},
    {"Tanh", unary<tanh>},
    {"Where", where},
    {"Xor", binary<just_one>},
};

}  // namespace

Family arithmetic_operators() { return kArithmetic; }

}  // namespace tenon::formats::onnx
