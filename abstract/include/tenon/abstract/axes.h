// What batching and differentiation do to a value. Each applies to every leaf, through
// containers and refs. A negative axis counts from the end.
#pragma once

#include <cstdint>
#include <string>

#include "tenon/abstract/value.h"

namespace tenon::abstract {

// One slice along `axis`: what a batched function sees. With a name, the axis lives on as a named
// axis. Throws if a leaf has no such axis, or already has that name.
Value map_axis(const Value& value, int64_t axis, const std::string& name = {});

// The inverse: inserts an axis of `size`, and removes the named axis if a leaf has it.
Value unmap_axis(const Value& value, int64_t axis, const Dim& size, const std::string& name = {});

// The named axes of all leaves. Throws if one name has sizes that provably differ.
Tensor::NamedAxes named_axes(const Value& value);

// What a derivative of the value looks like: floating leaves keep their dtype and shape, and
// integers and bools, which have no derivative, become None.
Value tangent_space(const Value& value);

}  // namespace tenon::abstract
