#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// Makes integer products of those whose operands are dequantised, and leaves narrow weights narrow.
// What is left of `dequantise` is for the next pass to decompose.
Program keep_quantised(const Program& program, const Environment& environment);

bool has_quantised_values(const Program& program);

}  // namespace tenon::compiler
