// Finds the assignments whose value is the ref's own contents, changed a step at a time.
#pragma once

#include <set>
#include <unordered_map>

#include "compiler/passes/in_place.h"

namespace tenon::compiler {

// A node that changes its first operand, which is what the ref holds at that point.
struct UpdateLink {
  ValueId ref;
  Integers permutation;  // Axis i of that operand is axis permutation[i] of the ref.
  int64_t axis;          // Of the operand: the one that the node works along.
  // A slice that ends its chain waits for the assignment, so that what it cuts can still be read.
  bool waits = false;
};

struct UpdateChains {
  std::unordered_map<const Node*, UpdateLink> links;
  // Those that their links make needless, each with the link that waits for it or else null.
  std::unordered_map<const Node*, const Node*> assignments;
  std::set<std::pair<ValueId, int64_t>> windows;  // Refs' axes of a fixed length that slide.
};

UpdateChains find_update_chains(const Program& program, RefOwner owner);

// Whether a slice keeps the end of this axis of its operand.
bool keeps_end(const Program& program, const Node& slice, int64_t axis);

}  // namespace tenon::compiler
