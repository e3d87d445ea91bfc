// The rotation of rotary position embedding.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

extern const Operation kRotary;

// Turns each pair on the last axis of x. A pair is two neighbours if `interleaved`, and else lies
// half the axis apart. `cosines` and `sines` have the rank of x, and broadcast to its pairs.
Value rotary(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace tenon::compiler
