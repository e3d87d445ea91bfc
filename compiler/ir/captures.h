// What a node or a region takes from outside itself.
#pragma once

#include "compiler/ir/program.h"

namespace tenon::compiler {

// Each value once, in the order of first use. Constants are among them, and so are a node's
// operands.
ValueIds captures(const Block& block);
ValueIds captures(const Node& node);

// The refs from outside that it may write or add to.
ValueIds written_refs(const Block& block);
ValueIds written_refs(const Node& node);

}  // namespace tenon::compiler
