// What a value says of its type, shape and constant. Refs and tags are seen through.
#pragma once

#include <functional>
#include <vector>

#include "tenon/abstract/value.h"

namespace tenon::abstract {

// The tensor that a value is or holds; a scalar counts as a tensor of rank 0. Otherwise throws.
Tensor tensor_of(const Value& value);
DType dtype_of(const Value& value);
Shape shape_of(const Value& value);

// The kinds, dtypes and ranks alone. Unlike `broaden_shapes`, this also erases the sizes within
// refs, so it is for comparing types and need not cover `value`.
Value type_of(const Value& value);

// Whether the value stands for exactly one concrete value, which it then spells out.
bool is_constant(const Value& value);

// The tensors and scalars within containers, refs and tags, in order. Functions are not entered.
std::vector<Value> leaves(const Value& value);

// The same structure, with each leaf replaced.
Value map_leaves(const Value& value, const std::function<Value(const Value&)>& replace);

}  // namespace tenon::abstract
