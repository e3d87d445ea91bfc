// Refs: the only mutable tensors. A ref keeps its dtype and rank, and each size that its type
// knows.
#pragma once

#include "compiler/ir/operation.h"
#include "compiler/ops/indexing.h"

namespace tenon::compiler {

// The type of what a ref holds. Throws unless it is a ref to a tensor.
const abstract::Tensor& contents(Value ref);

// The `effects` of an operation that changes the ref that is its first operand.
inline effects::EffectSet writes_first_operand(const Operation&, const Node&) {
  return {effects::write(0)};
}

// The sizes on the `growing` axes are free to change.
Value ref_new(Value initial, const Integers& growing = {});
Value ref_get(Value ref, const Subscripts& subscripts = {});
// The whole contents, whose shape the caller knows better than the ref's type does. It is checked.
Value ref_get_as(Value ref, const Shape& shape);
// `value` broadcasts to what the subscripts select. Without any, it may resize the growing axes.
void ref_set(Value ref, Value value, const Subscripts& subscripts = {});
Value ref_swap(Value ref, Value value, const Subscripts& subscripts = {});
void ref_add(Value ref, Value value, const Subscripts& subscripts = {});
// Concatenates onto a growing axis.
void ref_append(Value ref, Value value, int64_t axis);
// The final contents. Using the ref afterwards is an error.
Value ref_freeze(Value ref);

}  // namespace tenon::compiler
