// NumPy's indexing, for tensors and refs alike.
#pragma once

#include <variant>

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// start:stop:step, clamped as in Python.
struct Range {
  std::optional<Dim> start;
  std::optional<Dim> stop;
  int64_t step = 1;
};
struct Ellipsis {};
struct NewAxis {};

// A Dim picks one position; a Value is an integer tensor of positions, or a mask over as many axes
// as it has.
using Subscript = std::variant<Dim, Range, Ellipsis, NewAxis, Value>;
using Subscripts = std::vector<Subscript>;

// The first position and the number of positions that a range selects on an axis.
std::pair<Dim, Dim> resolve(const Range& range, const Dim& size);

// x[subscripts]
Value index(Value x, const Subscripts& subscripts);

// Subscripts as a strided window, then a transposition, then a gather.
struct Selection {
  Shape starts, steps, window;
  Integers permutation;  // Brings the axes that have index tensors together.
  Values indices;
  int64_t axis = 0;
  Shape gathered;  // The shape after the gather.
  Shape result;    // The same elements, without the picked axes and with the new ones.
};
Selection select_from(Builder& builder, const Shape& shape, const Subscripts& subscripts);

}  // namespace tenon::compiler
