#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// Whether a bool tensor, broadcast to [..., rows, columns], is proved to hold just where
// column <= row + columns - rows; or, without `visible`, just where that is not so.
bool is_causal(Value condition, const Dim& rows, const Dim& columns, bool visible);

}  // namespace tenon::compiler
