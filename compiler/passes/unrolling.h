#pragma once

#include "compiler/passes/rewriter.h"

namespace tenon::compiler {

// A counted loop of a few elementwise operations, as one that does several turns at a time. A
// backend then fuses those, and the cost of a turn is shared among them.
std::optional<Values> unrolled(Rewriter& rewriter, const Node& node);

}  // namespace tenon::compiler
