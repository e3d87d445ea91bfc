// Shapes, and positions along axes.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler::numpy {

// The lists one after another.
Shape joined(std::initializer_list<Shape> parts);

// The shape with another size on one axis.
Shape with_size(Shape shape, int64_t axis, const Dim& size);

// The sizes of the axes from `first` up to `last`.
Shape axes_of(Value x, int64_t first, int64_t last);

// The target of a reshape of x, with what remains in place of one size that is -1.
Shape with_rest_filled(Value x, Shape target);

// Requires exactly this shape, where arithmetic would take any that broadcasts, and gives x with
// these expressions for its sizes. `what` names x.
Value with_shape(Value x, const Shape& shape, std::string_view what);

// 0, 1, ... along one axis of a tensor of this rank, whose other sizes are 1.
Value positions(Builder& builder, const Dim& length, int64_t axis, int64_t rank);

// The indices of `gather` or `scatter` that run over all of `indices`, and use it on one axis.
Values element_indices(Value indices, int64_t axis);

// The elements of x at `indices` on one axis. The result has the shape of the indices.
Value gather_elements(Value x, Value indices, int64_t axis);

// As gather_elements, but the other axes of the two broadcast.
Value take_along_axis(Value x, Value indices, int64_t axis);

}  // namespace tenon::compiler::numpy
