// Working out at compile time what an operation will give.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// The result, if the operands are constants and it is worth keeping as one.
std::optional<Value> fold_constant(const Application& call, const abstract::Tensor& result,
                                   bool may_be_large);

// The same for a composite of several results.
std::optional<Values> fold_composite(const Application& call, const Types& results);

// The elements of a small integer result, as expressions over those of the operands.
std::optional<KnownElements> fold_elements(const Application& call, const abstract::Tensor& result);

// The least and the greatest value of an integer dtype, as far as a size can reach.
std::pair<int64_t, int64_t> range_of(DType dtype);
// Whether a size is proved to keep its value in an integer dtype. A bool is taken to be 0 or 1.
bool proves_fits(const Dim& size, DType dtype);

// The sizes, if all are constants.
std::optional<Integers> constants_of(const Shape& shape);

}  // namespace tenon::compiler
