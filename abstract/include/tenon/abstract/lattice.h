// The order on values. A value lies below another if it stands for fewer concrete values.
#pragma once

#include "tenon/abstract/value.h"

namespace tenon::abstract {

// The least value that covers both. Sizes and constants that differ become unknown, lists lose
// their length, and functions form a set. Values of different kinds, dtypes, ranks or keys give
// Anything. So do refs whose contents differ at all: a wider ref would accept writes that one of
// the two cannot hold.
Value join(const Value& a, const Value& b);

// Whether `b` covers `a`, which is to say `join(a, b) == b`.
bool less_equal(const Value& a, const Value& b);

// At least `join(previous, next)`, and such that repeating `state = widen(state, next)` stops
// changing the state whatever the `next`s are. It gives Anything for a set that grows past 8
// functions, and for a value that grows past 16 levels.
Value widen(const Value& previous, const Value& next);

// Forgets constants, and which cell a ref is. Functions and the contents of refs stay as they are.
Value broaden(const Value& value);

// The same, and forgets sizes and the lengths of lists. Ranks stay.
Value broaden_shapes(const Value& value);

}  // namespace tenon::abstract
