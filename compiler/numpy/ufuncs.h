// NumPy's functions of one or two arrays, for traced functions and `.tn` programs alike.
#pragma once

#include "compiler/ir/operation.h"
#include "compiler/numpy/promotion.h"

namespace tenon::compiler::numpy {

// The caller converts the operands to the dtype that `promoted` gives for `domain`.
struct Ufunc {
  std::string_view extends;  // The operation, if any, that it agrees with wherever that is defined.
  Domain domain = Domain::kAny;
  Value (*unary)(Value) = nullptr;
  Value (*binary)(Value, Value) = nullptr;

  Value operator()(const Values& operands) const {
    return unary ? unary(operands.at(0)) : binary(operands.at(0), operands.at(1));
  }
};

namespace ufuncs {

extern const Ufunc kNegative, kInvert, kAbsolute, kSign, kFloor, kCeil, kRound, kSqrt, kExp, kExpm1,
    kLog, kLog1p, kSin, kCos, kTanh, kErf, kSigmoid, kSilu, kGelu, kGeluTanh, kRelu;
extern const Ufunc kAdd, kSubtract, kMultiply, kDivide, kFloorDivide, kRemainder, kPower, kArctan2,
    kMaximum, kMinimum, kAnd, kOr, kXor, kShiftLeft, kShiftRight, kEqual, kNotEqual, kLess,
    kLessEqual, kGreater, kGreaterEqual, kMatmul;

}  // namespace ufuncs

// Null if there is none.
const Ufunc* ufunc_extending(const Operation& op);

}  // namespace tenon::compiler::numpy
