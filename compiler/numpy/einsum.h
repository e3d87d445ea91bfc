#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler::numpy {

// NumPy's einsum, as matrix products from left to right.
Value einsum(std::string equation, const Values& operands);

}  // namespace tenon::compiler::numpy
