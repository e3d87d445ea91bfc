// Working out at compile time what an operation will give.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// The result, if the operands are constants and it is worth keeping as one.
std::optional<Value> fold_constant(const Application& call, const abstract::Tensor& result,
                                   bool may_be_large);

// The elements of a small integer result, as expressions over those of the operands.
std::optional<Shape> fold_elements(const Application& call, const abstract::Tensor& result);

// The sizes, if all are constants.
std::optional<Integers> constants_of(const Shape& shape);

}  // namespace tenon::compiler
