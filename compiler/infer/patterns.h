// A pattern is what several terms have in common: the parts that stay known, and the types of those
// that pass at run time. It is the abstract value of a loop's state, or of a recursive function's
// arguments or result.
#pragma once

#include "compiler/infer/term.h"

namespace tenon::compiler {

// Whether a scalar literal may stand for a whole tensor, as the zero that starts a sum does.
enum class Stretch : bool { kNo, kYes };

// A pattern that covers both, if there is one. Each step of a chain of these turns a literal into a
// tensor, settles a dtype or forgets a size, so the chain ends.
std::optional<Type> widen_pattern(const Type& a, const Type& b, Stretch stretch);
// The same, but throws with `what` or, within a dict, the variable's name.
Type widen_pattern(const Type& a, const Type& b, Stretch stretch, const std::string& what);

// Every literal as a tensor whose dtype is not yet settled.
Type loosened(const Type& known);
// Without the symbols of the present scope, which a function cannot see.
Type isolated(const Type& known);
// Without sizes, and without what lists hold.
Type outline(const Type& known);

// The types of the parts that pass at run time.
Types leaf_types(const Type& pattern);
// Those parts of a term that the pattern covers, and back.
Values flatten(Builder& builder, const Type& pattern, const Term& term);
Term instantiate(const Type& pattern, std::span<const Value> leaves);

}  // namespace tenon::compiler
