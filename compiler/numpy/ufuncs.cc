#include "compiler/numpy/ufuncs.h"

#include <algorithm>

#include "compiler/numpy/arithmetic.h"
#include "compiler/ops/ops.h"

namespace tenon::compiler::numpy {
namespace {

bool is_bool(Value x) { return x.dtype() == abstract::boolean; }

Value negated(Value x) { return -x; }
Value inverted(Value x) { return ~x; }
Value magnitude(Value x) { return is_bool(x) ? x : abs(x); }

template <Value (*rounding)(Value)>
Value if_real(Value x) {
  return is_floating(x.dtype()) ? rounding(x) : x;
}

Value added(Value a, Value b) { return is_bool(a) ? a | b : a + b; }
Value subtracted(Value a, Value b) { return a - b; }
Value multiplied(Value a, Value b) { return is_bool(a) ? a & b : a * b; }
Value divided(Value a, Value b) { return a / b; }
Value raised(Value a, Value b) {
  return known_scalar(b) == 2.0 && b.rank() == 0 ? a * a : pow(a, b);
}
Value both(Value a, Value b) { return a & b; }
Value either(Value a, Value b) { return a | b; }
Value just_one(Value a, Value b) { return a ^ b; }
Value not_equal(Value a, Value b) { return ~equal(a, b); }
Value greater(Value a, Value b) { return less(b, a); }
Value greater_equal(Value a, Value b) { return less_equal(b, a); }

}  // namespace

namespace ufuncs {

constinit const Ufunc kNegative{.extends = "neg", .unary = negated};
constinit const Ufunc kInvert{.extends = "not", .unary = inverted};
constinit const Ufunc kAbsolute{.extends = "abs", .unary = magnitude};
constinit const Ufunc kSign{.extends = "sign", .unary = sign};
constinit const Ufunc kFloor{.extends = "floor", .unary = if_real<floor>};
constinit const Ufunc kCeil{.extends = "ceil", .unary = if_real<ceil>};
constinit const Ufunc kRound{.extends = "round", .unary = if_real<round>};
constinit const Ufunc kSqrt{.extends = "sqrt", .domain = Domain::kReal, .unary = sqrt};
constinit const Ufunc kExp{.extends = "exp", .domain = Domain::kReal, .unary = exp};
constinit const Ufunc kExpm1{.extends = "expm1", .domain = Domain::kReal, .unary = expm1};
constinit const Ufunc kLog{.extends = "log", .domain = Domain::kReal, .unary = log};
constinit const Ufunc kLog1p{.extends = "log1p", .domain = Domain::kReal, .unary = log1p};
constinit const Ufunc kSin{.extends = "sin", .domain = Domain::kReal, .unary = sin};
constinit const Ufunc kCos{.extends = "cos", .domain = Domain::kReal, .unary = cos};
constinit const Ufunc kTanh{.extends = "tanh", .domain = Domain::kReal, .unary = tanh};
constinit const Ufunc kErf{.extends = "erf", .domain = Domain::kReal, .unary = erf};
constinit const Ufunc kSigmoid{.extends = "sigmoid", .domain = Domain::kReal, .unary = sigmoid};
constinit const Ufunc kSilu{.extends = "silu", .domain = Domain::kReal, .unary = silu};
constinit const Ufunc kGelu{.extends = "gelu", .domain = Domain::kReal, .unary = gelu};
constinit const Ufunc kGeluTanh{
    .extends = "gelu_tanh", .domain = Domain::kReal, .unary = gelu_tanh};
constinit const Ufunc kRelu{.extends = "relu", .unary = relu};
constinit const Ufunc kAdd{.extends = "add", .binary = added};
constinit const Ufunc kSubtract{.extends = "sub", .binary = subtracted};
constinit const Ufunc kMultiply{.extends = "mul", .binary = multiplied};
constinit const Ufunc kDivide{.domain = Domain::kReal, .binary = divided};
constinit const Ufunc kFloorDivide{.domain = Domain::kNumber, .binary = floor_divide};
constinit const Ufunc kRemainder{.domain = Domain::kNumber, .binary = modulo};
constinit const Ufunc kPower{.extends = "pow", .domain = Domain::kNumber, .binary = raised};
constinit const Ufunc kArctan2{.extends = "atan2", .domain = Domain::kReal, .binary = atan2};
constinit const Ufunc kMaximum{.extends = "max", .binary = maximum};
constinit const Ufunc kMinimum{.extends = "min", .binary = minimum};
constinit const Ufunc kAnd{.extends = "and", .binary = both};
constinit const Ufunc kOr{.extends = "or", .binary = either};
constinit const Ufunc kXor{.extends = "xor", .binary = just_one};
constinit const Ufunc kShiftLeft{
    .extends = "shift_left", .domain = Domain::kNumber, .binary = shift_left};
constinit const Ufunc kShiftRight{
    .extends = "shift_right", .domain = Domain::kNumber, .binary = shift_right};
constinit const Ufunc kEqual{.extends = "equal", .domain = Domain::kComparison, .binary = equal};
constinit const Ufunc kNotEqual{.domain = Domain::kComparison, .binary = not_equal};
constinit const Ufunc kLess{.extends = "less", .domain = Domain::kComparison, .binary = less};
constinit const Ufunc kLessEqual{
    .extends = "less_equal", .domain = Domain::kComparison, .binary = less_equal};
constinit const Ufunc kGreater{.domain = Domain::kComparison, .binary = greater};
constinit const Ufunc kGreaterEqual{.domain = Domain::kComparison, .binary = greater_equal};
constinit const Ufunc kMatmul{.extends = "matmul", .binary = matrix_product};

}  // namespace ufuncs

const Ufunc* ufunc_extending(const Operation& op) {
  // clang-format off
  static constexpr const Ufunc* kAll[] = {
      &ufuncs::kNegative, &ufuncs::kInvert, &ufuncs::kAbsolute, &ufuncs::kSign, &ufuncs::kFloor,
      &ufuncs::kCeil, &ufuncs::kRound, &ufuncs::kSqrt, &ufuncs::kExp, &ufuncs::kExpm1,
      &ufuncs::kLog, &ufuncs::kLog1p, &ufuncs::kSin, &ufuncs::kCos, &ufuncs::kTanh, &ufuncs::kErf,
      &ufuncs::kSigmoid, &ufuncs::kSilu, &ufuncs::kGelu, &ufuncs::kGeluTanh, &ufuncs::kRelu,
      &ufuncs::kAdd, &ufuncs::kSubtract, &ufuncs::kMultiply, &ufuncs::kPower, &ufuncs::kArctan2,
      &ufuncs::kMaximum, &ufuncs::kMinimum, &ufuncs::kAnd, &ufuncs::kOr, &ufuncs::kXor,
      &ufuncs::kShiftLeft, &ufuncs::kShiftRight, &ufuncs::kEqual, &ufuncs::kLess,
      &ufuncs::kLessEqual, &ufuncs::kMatmul};
  // clang-format on
  const auto found = std::ranges::find(kAll, op.name(), &Ufunc::extends);
  return found == std::end(kAll) ? nullptr : *found;
}

}  // namespace tenon::compiler::numpy
