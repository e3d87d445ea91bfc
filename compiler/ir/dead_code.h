#pragma once

#include "compiler/ir/program.h"

namespace tenon::compiler {

// Removes the nodes whose results, symbols and effects nothing needs, and lets go of the constants
// that are then unused.
void remove_dead_code(Program& program);

}  // namespace tenon::compiler
