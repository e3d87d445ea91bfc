#pragma once

#include "compiler/ir/operation.h"
#include "runtime/host/backend.h"

namespace tenon::runtime {

// What the user expects of the program's sizes, and what follows for the expressions over them that
// have symbols of their own.
LikelySizes likely_sizes_in(const compiler::Program& program, const Backends& backends);

}  // namespace tenon::runtime
