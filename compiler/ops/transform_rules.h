// What the derivative, transpose and batching rules of an operation see, and the rules that many
// operations share. compiler/transforms drives them.
#pragma once

#include "compiler/ops/rules.h"

namespace tenon::compiler {

struct Reapplication : Application {
  // The same operation on other operands, with some of its attributes replaced.
  Value apply(const Values& others, const Attributes& changed = {}) const;
};

// A rule gives the tangent of the result, which is then broadcast to its shape, or an empty Value
// for zero. What it does to a tangent must be linear, through operations that have a `transpose`.
struct Derivation : Reapplication {
  Value result;
  const Values& tangents;  // Empty where zero, which is not everywhere.

  // The tangent of an operand, as a tensor of zeros if need be.
  Value dense(size_t i) const;
  // The tangent of an operand times a slope, which is computed only if it matters.
  Value times(size_t i, const std::function<Value()>& slope) const;
};

// A rule gives the cotangent of one operand, which is then summed over the axes along which that
// operand was broadcast. Of the operands in which the call is linear, only the types may be used.
struct Transposition : Reapplication {
  size_t operand;
  Value cotangent;

  const Shape& shape() const { return operands[operand].shape(); }
};

// A rule gives a Value for each operand: its cotangent if that is wanted. It may give none at all
// instead, to have the derivative transposed or the decomposition differentiated.
struct Pullback : Reapplication {
  Value result;
  Value cotangent;
  const std::vector<bool>& wanted;
};

// A rule gives the result with the batch as its first axis. It may give an empty Value instead, to
// have a composite decomposed or a primitive run in a loop.
struct Batching : Reapplication {
  const std::vector<bool>& batched;  // The operands that have the batch as an extra first axis.
  Dim size;

  bool only_first() const;
  // The shape of one instance of an operand.
  Shape shape(size_t i) const;
  // The operand with a batch axis, even if it had none.
  Value lifted(size_t i) const;
  // The operand, ready to broadcast as if each instance had this rank.
  Value aligned(size_t i, size_t rank) const;
  // A list attribute with an entry for the batch axis.
  Attribute extended(const std::string& name, const Dim& first) const;
};

// Requires that a cotangent has the shape of the result that it belongs to.
void require_cotangent(const Application& call, Value cotangent, const Shape& shape);

Value zero_derivative(const Derivation&);
// For an operation that is linear in all of its floating-point operands together.
Value linear(const Derivation& d);
// For one that is linear in each of two.
Value bilinear(const Derivation& d);

// For an operation whose operands broadcast from the right.
Value by_broadcasting(const Batching& b);
// For one that treats the leading axes of its first operand as a batch already.
Value over_leading_axes(const Batching& b);
// For one that works along the `axis` or the `axes` of its operands.
Value with_shifted_axes(const Batching& b);
// For one whose operands and results all have a batch of their own as their first axis.
Values with_merged_batches(const Batching& b);
// For one that is best applied to each instance in turn.
Value in_turn(const Batching& b);

// a + b, where an empty Value is zero.
Value plus(Value a, Value b);
Value zeros_like(Value x);
// x where the condition holds, and zero elsewhere.
Value masked(Value condition, Value x);
Integers inverse(const Integers& permutation);
Shape prepended(const Dim& first, Shape rest);
// The transpose of a broadcast from `shape`, also where only a run shows whether a size is 1.
Value unbroadcast(Value x, const Shape& shape);

}  // namespace tenon::compiler
