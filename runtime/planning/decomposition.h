#pragma once

#include "compiler/ir/operation.h"

namespace tenon::runtime {

// A composite's decomposition as a program of its own, with a symbol for each symbolic size.
compiler::Program decomposition_of(const compiler::Program& program, const compiler::Node& node,
                                   const compiler::Environment& environment);

}  // namespace tenon::runtime
