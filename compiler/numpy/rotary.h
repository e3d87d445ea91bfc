// Rotary position embedding.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler::numpy {

// Rotates pairs among the first channels of each head of x[batch, heads, length, size]. `cosines`
// and `sines` are [batch or 1, length, pairs]. A pair is two neighbours if `interleaved`, and else
// lies `pairs` apart.
Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace tenon::compiler::numpy
