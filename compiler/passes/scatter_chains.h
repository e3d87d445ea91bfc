// A tensor that is changed a part at a time is changed in place.
//
// The transforms work on pure programs, in which each write of a row makes a new tensor. Where a
// loop carries such a tensor, or many writes follow one another, a ref of the program's own takes
// its place.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

Program with_chains_in_refs(Program program, const Environment& environment);

}  // namespace tenon::compiler
