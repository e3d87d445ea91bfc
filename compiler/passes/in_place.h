// Turns "read a ref, make a changed copy, and assign that" into writes of only what changes.
#pragma once

#include <optional>

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// Only this pass makes these two, so no stored program has them.
// Cuts an axis to `length` positions from `start`. Unless `drops_end`, those are its last.
extern const Operation kRefKeep;
// Makes position i of an axis what position rows[i] was.
extern const Operation kRefSelect;

// Whose refs the program's parameters are. Other programs may use a caller's, so they keep their
// layout: only a session's own may slide along a buffer or have their rows chosen.
enum class RefOwner { kCaller, kSession };

// Follows concatenations, pads, scatters, slices, gathers, transposes and a round trip through a
// 16-bit float. A window of a fixed
// length that slides gets an unknown length in its parameter's type. Nothing, if the program
// assigns to no ref.
std::optional<Program> update_in_place(const Program& program, const Environment& environment,
                                       RefOwner owner);

}  // namespace tenon::compiler
