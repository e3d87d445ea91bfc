#include <cmath>
#include <numbers>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

using Element = std::optional<Dim>;
using Simpler = std::optional<Value>;

Shape common_shape(const Application& call) {
  Shape shape;
  for (const Value& operand : call.operands) {
    shape = broadcast_shapes(call.builder, shape, operand.shape());
  }
  return shape;
}

template <Takes takes>
Types arithmetic(const Application& call) {
  const DType dtype = common_dtype(call.operands, takes);
  return {Tensor(dtype, common_shape(call))};
}

Types comparison(const Application& call) {
  common_dtype(call.operands, Takes::kAny);
  return {Tensor(abstract::boolean, common_shape(call))};
}

constexpr auto of_any = arithmetic<Takes::kAny>;
constexpr auto of_numbers = arithmetic<Takes::kNumbers>;
constexpr auto of_floats = arithmetic<Takes::kFloats>;
constexpr auto of_integers = arithmetic<Takes::kIntegers>;
constexpr auto of_bits = arithmetic<Takes::kBits>;

// The other operand, if the one on `side` is `identity` and does not stretch it.
Simpler drop_identity(const Application& call, const Type& result, int side, double identity) {
  const Value other = call[1 - side];
  const std::optional<double> value = known_scalar(call[side]);
  if (value != identity || std::signbit(*value)) return std::nullopt;
  return other.shape() == result.as<Tensor>().shape() ? Simpler(other) : std::nullopt;
}

Simpler drop_either_identity(const Application& call, const Type& result, double identity) {
  const Simpler left = drop_identity(call, result, 1, identity);
  return left ? left : drop_identity(call, result, 0, identity);
}

bool is_bool(const Application& call) { return call[0].dtype() == abstract::boolean; }
bool are_sizes(const Shape& x) { return proves_less_equal(0, x[0]) && proves_less_equal(0, x[1]); }
Dim is_nonzero(const Dim& x) { return proves_different(x, 0) ? 1 : min(max(x, -x), 1); }

Value unary(const Operation& op, Value x) { return x.builder->apply(op, {x}); }
Value binary(const Operation& op, Value a, Value b) { return a.builder->apply(op, {a, b}); }

constexpr Form kEach = Form::kElementwise;

Value unchanged(const Transposition& t) { return t.cotangent; }
Value is_zero(Value x) { return equal(x, scalar_like(x, 0)); }
Value negated(Value tangent) { return tangent ? -tangent : tangent; }

Value derive_pow(const Derivation& d) {
  const Value a = d[0], b = d[1], one = scalar_like(a, 1);
  // The guards make the slopes of 0^0 and of 0^b zero, rather than zero times infinity. Wherever
  // a^-1 is finite the exponent stays, since the mixed second derivative of a^0 needs it.
  const Value base = d.times(0, [&] {
    Value is_singular = is_zero(b);
    if (known_scalar(is_singular) != 0.0) {
      is_singular = is_singular & ~less(abs(1 / a), scalar_like(a, INFINITY));
    }
    return b * pow(a, select(is_singular, one, b - 1));
  });
  return plus(base, d.times(1, [&] { return d.result * log(select(is_zero(a), one, a)); }));
}

// A tie is shared equally.
Value derive_extreme(const Derivation& d) {
  const Value first = masked(equal(d[0], d.result), d.tangents[0]);
  const Value sum = plus(first, masked(equal(d[1], d.result), d.tangents[1]));
  return sum * select(equal(d[0], d[1]), scalar_like(sum, 0.5), scalar_like(sum, 1));
}

}  // namespace

constinit const Operation kNeg{
    .word = word("neg"),
    .form = kEach,
    .infer = of_numbers,
    .symbolic = [](const Application&, const Shape& x) -> Element { return -x[0]; },
    .derivative = linear,
    .transpose = [](const Transposition& t) { return -t.cotangent; },
};
constinit const Operation kAbs{
    .word = word("abs"),
    .form = kEach,
    .infer = of_numbers,
    .symbolic = [](const Application&, const Shape& x) -> Element { return max(x[0], -x[0]); },
    .derivative = [](const Derivation& d) { return d.tangents[0] * sign(d[0]); },
};
constinit const Operation kSign{
    .word = word("sign"),
    .form = kEach,
    .infer = of_numbers,
    .derivative = zero_derivative,
};
constinit const Operation kFloor{
    .word = word("floor"),
    .form = kEach,
    .infer = of_floats,
    .derivative = zero_derivative,
};
constinit const Operation kCeil{
    .word = word("ceil"),
    .form = kEach,
    .infer = of_floats,
    .derivative = zero_derivative,
};
constinit const Operation kRound{
    .word = word("round"),
    .form = kEach,
    .infer = of_floats,
    .derivative = zero_derivative,
};
constinit const Operation kSqrt{
    .word = word("sqrt"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] / (2 * d.result); },
};
constinit const Operation kExp{
    .word = word("exp"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] * d.result; },
};
constinit const Operation kExpm1{
    .word = word("expm1"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] * exp(d[0]); },
};
constinit const Operation kLog{
    .word = word("log"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] / d[0]; },
};
constinit const Operation kLog1p{
    .word = word("log1p"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] / (1 + d[0]); },
};
constinit const Operation kSin{
    .word = word("sin"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] * cos(d[0]); },
};
constinit const Operation kCos{
    .word = word("cos"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] * -sin(d[0]); },
};
constinit const Operation kTanh{
    .word = word("tanh"),
    .form = kEach,
    .infer = of_floats,
    .derivative = [](const Derivation& d) { return d.tangents[0] * (1 - d.result * d.result); },
};
constinit const Operation kErf{
    .word = word("erf"),
    .form = kEach,
    .infer = of_floats,
    .derivative =
        [](const Derivation& d) {
          return d.tangents[0] * (2 * std::numbers::inv_sqrtpi * exp(-(d[0] * d[0])));
        },
};

constinit const Operation kNot{
    .word = word("not"),
    .form = kEach,
    .infer = of_bits,
    .symbolic = [](const Application& call, const Shape& x) -> Element {
      return (is_bool(call) ? 1 : -1) - x[0];
    },
};

constinit const Operation kConvert{
    .word = word("convert"),
    .form = kEach,
    .infer = [](const Application& call) -> Types {
      return {Tensor(call.attributes.dtype(), call[0].shape())};
    },
    .simplify =
        [](const Application& call, const Type&) {
          return call[0].dtype() == call.attributes.dtype() ? Simpler(call[0]) : std::nullopt;
        },
    .symbolic = [](const Application& call, const Shape& x) -> Element {
      const DType to = call.attributes.dtype();
      if (to == abstract::boolean) return is_nonzero(x[0]);
      if (!x[0].constant()) return x[0];
      return Constant::of_integers(to, {}, {*x[0].constant()}).integers()[0];
    },
    .derivative = linear,
    .transpose = [](const Transposition& t) { return convert(t.cotangent, t[0].dtype()); },
};

constinit const Operation kBitcast{
    .word = word("bitcast"),
    .form = kEach,
    .infer = [](const Application& call) -> Types {
      const DType from = call[0].dtype(), to = call.attributes.dtype();
      if (from.bits != to.bits) fail("{} and {} differ in width", name(from), name(to));
      return {Tensor(to, call[0].shape())};
    },
    .derivative = zero_derivative,
};

constinit const Operation kAdd{
    .word = word("add"),
    .form = kEach,
    .infer = of_numbers,
    // Adding a float zero is no identity: it turns -0 into +0.
    .simplify =
        [](const Application& call, const Type& result) {
          return is_integer(call[0].dtype()) ? drop_either_identity(call, result, 0) : std::nullopt;
        },
    .symbolic = [](const Application&, const Shape& x) -> Element { return x[0] + x[1]; },
    .derivative = [](const Derivation& d) { return plus(d.tangents[0], d.tangents[1]); },
    .transpose = unchanged,
};

constinit const Operation kSub{
    .word = word("sub"),
    .form = kEach,
    .infer = of_numbers,
    .simplify = [](const Application& call,
                   const Type& result) { return drop_identity(call, result, 1, 0); },
    .symbolic = [](const Application&, const Shape& x) -> Element { return x[0] - x[1]; },
    .derivative = [](const Derivation& d) { return plus(d.tangents[0], negated(d.tangents[1])); },
};

constinit const Operation kMul{
    .word = word("mul"),
    .form = kEach,
    .infer = of_numbers,
    .simplify = [](const Application& call,
                   const Type& result) { return drop_either_identity(call, result, 1); },
    .symbolic = [](const Application&, const Shape& x) -> Element { return x[0] * x[1]; },
    .derivative = bilinear,
    .transpose = [](const Transposition& t) { return t.cotangent * t[1 - t.operand]; },
};

constinit const Operation kDiv{
    .word = word("div"),
    .form = kEach,
    .infer = of_numbers,
    .simplify = [](const Application& call,
                   const Type& result) { return drop_identity(call, result, 1, 1); },
    .symbolic = [](const Application&, const Shape& x) -> Element {
      if (!proves_less_equal(0, x[1])) return std::nullopt;
      return floor_div(max(x[0], 0), x[1]) - floor_div(max(-x[0], 0), x[1]);
    },
    .derivative =
        [](const Derivation& d) {
          return plus(d.tangents[0], d.times(1, [&] { return -d.result; })) / d[1];
        },
    .transpose = [](const Transposition& t) { return t.cotangent / t[1]; },
};

constinit const Operation kRem{
    .word = word("rem"),
    .form = kEach,
    .infer = of_numbers,
    .symbolic =
        [](const Application&, const Shape& x) {
          return are_sizes(x) ? Element(mod(x[0], x[1])) : std::nullopt;
        },
    .derivative =
        [](const Derivation& d) {
          return plus(d.tangents[0], d.times(1, [&] { return round((d.result - d[0]) / d[1]); }));
        },
};

constinit const Operation kPow{
    .word = word("pow"),
    .form = kEach,
    .infer = of_numbers,
    .simplify = [](const Application& call, const Type& result) -> Simpler {
      if (const Simpler base = drop_identity(call, result, 1, 2)) return *base * *base;
      return drop_identity(call, result, 1, 1);
    },
    .derivative = derive_pow,
};

constinit const Operation kAtan2{
    .word = word("atan2"),
    .form = kEach,
    .infer = of_floats,
    .derivative =
        [](const Derivation& d) {
          // The squares overflow a narrow float long before the slopes leave its range.
          const Value a = widened(d[0]), b = widened(d[1]);
          const auto slope = [&](Value x) { return convert(x / (a * a + b * b), d[0].dtype()); };
          const Value first = d.times(0, [&] { return slope(b); });
          return plus(first, d.times(1, [&] { return slope(-a); }));
        },
};

constinit const Operation kMax{
    .word = word("max"),
    .form = kEach,
    .infer = of_any,
    .symbolic = [](const Application&, const Shape& x) -> Element { return max(x[0], x[1]); },
    .derivative = derive_extreme,
};
constinit const Operation kMin{
    .word = word("min"),
    .form = kEach,
    .infer = of_any,
    .symbolic = [](const Application&, const Shape& x) -> Element { return min(x[0], x[1]); },
    .derivative = derive_extreme,
};

constinit const Operation kAnd{
    .word = word("and"),
    .form = kEach,
    .infer = of_bits,
    .simplify =
        [](const Application& call, const Type& result) {
          return is_bool(call) ? drop_either_identity(call, result, 1) : std::nullopt;
        },
    .symbolic =
        [](const Application& call, const Shape& x) {
          return is_bool(call) ? Element(min(x[0], x[1])) : std::nullopt;
        },
};
constinit const Operation kOr{
    .word = word("or"),
    .form = kEach,
    .infer = of_bits,
    .symbolic =
        [](const Application& call, const Shape& x) {
          return is_bool(call) ? Element(max(x[0], x[1])) : std::nullopt;
        },
};
constinit const Operation kXor{.word = word("xor"), .form = kEach, .infer = of_bits};
constinit const Operation kShiftLeft{
    .word = word("shift_left"), .form = kEach, .infer = of_integers};
constinit const Operation kShiftRight{
    .word = word("shift_right"), .form = kEach, .infer = of_integers};

constinit const Operation kEqual{
    .word = word("equal"),
    .form = kEach,
    .infer = comparison,
    .symbolic = [](const Application&, const Shape& x) -> Element {
      return 1 - is_nonzero(x[0] - x[1]);
    },
};
constinit const Operation kLess{
    .word = word("less"),
    .form = kEach,
    .infer = comparison,
    .symbolic = [](const Application&, const Shape& x) -> Element {
      return is_negative(x[0] - x[1]);
    },
};
constinit const Operation kLessEqual{
    .word = word("less_equal"),
    .form = kEach,
    .infer = comparison,
    .symbolic = [](const Application&, const Shape& x) -> Element {
      return 1 - is_negative(x[1] - x[0]);
    },
};

constinit const Operation kSelect{
    .word = word("select"),
    .form = kEach,
    .infer = [](const Application& call) -> Types {
      if (call[0].dtype() != abstract::boolean) fail("the condition must be bool");
      const DType dtype = common_dtype(std::span(call.operands).subspan(1), Takes::kAny);
      return {Tensor(dtype, common_shape(call))};
    },
    .simplify = [](const Application& call, const Type& result) -> Simpler {
      const std::optional<double> condition = known_scalar(call[0]);
      if (!condition) return std::nullopt;
      return broadcast(call[*condition != 0 ? 1 : 2], result.as<Tensor>().shape());
    },
    .symbolic = [](const Application&, const Shape& x) -> Element {
      if (x[0].constant()) return x[x[0] != 0 ? 1 : 2];
      return x[2] + x[0] * (x[1] - x[2]);
    },
    .derivative =
        [](const Derivation& d) {
          const auto side = [&](int i) {
            return d.tangents[i] ? d.tangents[i] : scalar_like(d[i], 0);
          };
          return select(d[0], side(1), side(2));
        },
    .transpose =
        [](const Transposition& t) {
          const Value zero = scalar_like(t.cotangent, 0);
          return t.operand == 1 ? select(t[0], t.cotangent, zero) : select(t[0], zero, t.cotangent);
        },
};

Value operator-(Value x) { return unary(kNeg, x); }
Value operator~(Value x) { return unary(kNot, x); }
Value abs(Value x) { return unary(kAbs, x); }
Value sign(Value x) { return unary(kSign, x); }
Value floor(Value x) { return unary(kFloor, x); }
Value ceil(Value x) { return unary(kCeil, x); }
Value round(Value x) { return unary(kRound, x); }
Value sqrt(Value x) { return unary(kSqrt, x); }
Value exp(Value x) { return unary(kExp, x); }
Value expm1(Value x) { return unary(kExpm1, x); }
Value log(Value x) { return unary(kLog, x); }
Value log1p(Value x) { return unary(kLog1p, x); }
Value sin(Value x) { return unary(kSin, x); }
Value cos(Value x) { return unary(kCos, x); }
Value tanh(Value x) { return unary(kTanh, x); }
Value erf(Value x) { return unary(kErf, x); }

Value convert(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.builder->apply(kConvert, {x}, {{"dtype", std::string(name(dtype))}});
}

Value bitcast(Value x, DType dtype) {
  return x.builder->apply(kBitcast, {x}, {{"dtype", std::string(name(dtype))}});
}

Value operator+(Value a, Value b) { return binary(kAdd, a, b); }
Value operator-(Value a, Value b) { return binary(kSub, a, b); }
Value operator*(Value a, Value b) { return binary(kMul, a, b); }
Value operator/(Value a, Value b) { return binary(kDiv, a, b); }
Value operator&(Value a, Value b) { return binary(kAnd, a, b); }
Value operator|(Value a, Value b) { return binary(kOr, a, b); }
Value operator^(Value a, Value b) { return binary(kXor, a, b); }
Value rem(Value a, Value b) { return binary(kRem, a, b); }
Value pow(Value a, Value b) { return binary(kPow, a, b); }
Value atan2(Value a, Value b) { return binary(kAtan2, a, b); }
Value maximum(Value a, Value b) { return binary(kMax, a, b); }
Value minimum(Value a, Value b) { return binary(kMin, a, b); }
Value shift_left(Value a, Value b) { return binary(kShiftLeft, a, b); }
Value shift_right(Value a, Value b) { return binary(kShiftRight, a, b); }
Value equal(Value a, Value b) { return binary(kEqual, a, b); }
Value less(Value a, Value b) { return binary(kLess, a, b); }
Value less_equal(Value a, Value b) { return binary(kLessEqual, a, b); }

Value select(Value condition, Value a, Value b) {
  return a.builder->apply(kSelect, {condition, a, b});
}

}  // namespace tenon::compiler
