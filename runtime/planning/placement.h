// Which backend runs each node.
#pragma once

#include <string>
#include <unordered_map>

#include "compiler/ir/operation.h"
#include "runtime/host/backend.h"
#include "runtime/planning/refusals.h"

namespace tenon::runtime {

struct Assignment {
  int backend = -1;  // Negative if none has claimed the node.
  int32_t group = -1;
  uint32_t strided_operands = 0;
  std::string declined;  // The reasons of the backends that were asked before.

  bool takes_strides(size_t operand) const {
    return operand < 32 && (strided_operands >> operand & 1);
  }
};

// Has every node but those that the host runs.
using Placement = std::unordered_map<const compiler::Node*, Assignment>;

// Whether a node that a backend runs changes one of its operands.
bool writes_in_place(const compiler::Node& node);

// Asks the backends in order. A write in place is offered only to those in `state_memory`.
Placement place(const compiler::Program& program, const Backends& backends,
                const Backend* state_memory, const Refusals& refusals = {});

}  // namespace tenon::runtime
