// Immutable lists whose length is known only at run time: ONNX's sequences and optionals. Items
// have one dtype and rank. A position is an integer scalar; negative counts from the end.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// An empty list whose items are of type `item`.
Value list_empty(Builder& builder, const Type& item);
Value list_of(const Values& items);
Value list_length(Value list);
Value list_get(Value list, Value position);
Value list_insert(Value list, Value item, Value position);
Value list_erase(Value list, Value position);
// Joins a non-empty list along an existing axis or, with `stack`, a new one.
Value list_concat(Value list, int64_t axis, bool stack);

}  // namespace tenon::compiler
