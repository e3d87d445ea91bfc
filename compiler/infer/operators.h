// Operators and subscripts, as in NumPy. Arithmetic on scalar literals is done at once.
#pragma once

#include "compiler/infer/term.h"

namespace tenon::compiler {

Term apply_prefix(Builder& builder, std::string_view symbol, const Term& x);
Term apply_infix(Builder& builder, std::string_view symbol, const Term& a, const Term& b);
// x[subscripts] for a tuple, a list, a tensor or a ref.
Term apply_index(Builder& builder, const Term& x, const Terms& subscripts);

}  // namespace tenon::compiler
