#pragma once

#include "compiler/infer/syntax.h"

namespace tenon::formats {

inline constexpr int kTextVersion = 1;

// The definitions after the version line, as a block. Throws at the first syntax error.
compiler::Expression parse_definitions(const compiler::Source& source);

}  // namespace tenon::formats
