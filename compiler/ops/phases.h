// A transposed convolution as plain ones.
#pragma once

#include "compiler/ops/ops.h"

namespace tenon::compiler {

// conv_transpose, for operands that its shape rule has accepted.
Value as_plain_convolutions(Value x, Value weights, const Window& window, int64_t groups);

}  // namespace tenon::compiler
