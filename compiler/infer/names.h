// Which names a piece of syntax reads and writes.
#pragma once

#include <set>

#include "compiler/infer/syntax.h"

namespace tenon::compiler {

using Names = std::set<std::string>;

// The names that a function may take from where it is made.
Names free_names(const Expression& function);

// Whether a function's body uses the function's own name.
bool calls_itself(const Expression& function);

Names pattern_names(const Expression& pattern);

// The names that are assigned anywhere in a statement, outside the functions that it makes.
Names assigned_names(const Expression& statement);

}  // namespace tenon::compiler
