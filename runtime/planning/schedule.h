// The order in which a block runs, how long its values live, and which of them are only views.
#pragma once

#include <optional>

#include "runtime/planning/lowering.h"

namespace tenon::runtime {

// A region, or one node that the host runs.
struct Unit {
  std::vector<const compiler::Node*> nodes;
  int backend = -1;  // The one that claimed the nodes.
  // Nothing is copied: the result lies in the operand's memory or, for a write to a ref, the ref
  // takes over the operand's buffer.
  bool shares = false;
  // A read of a ref is copied after all if its room to grow has left gaps.
  bool needs_dense = false;
};

// What becomes of a value, and of its views, outside the unit that makes it.
struct Usage {
  int last = -1;         // The last unit that needs it.
  bool escapes = false;  // It may be needed after the block's arena is used again.
  bool dense = false;    // Some reader takes no strides.
  std::optional<const Backend*> strided_in;  // The memory of the readers that do.
};

struct Schedule {
  std::vector<Unit> units;
  std::unordered_map<compiler::ValueId, Usage> usage;  // Only of values that have any.
};

Schedule make_schedule(const compiler::Block& block, const Lowered& lowered,
                       const Backends& backends);

}  // namespace tenon::runtime
