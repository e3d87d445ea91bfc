// Decides which values of a region get memory. Any other is computed inside the step that reads it.
#pragma once

#include <functional>
#include <vector>

namespace tenon::planning {

// How often a node reads each element of an operand.
enum class Reuse { kOnce, kBroadcast, kMany };

// What a backend says of one node.
struct Fusible {
  enum class Role {
    kOpaque,     // Always has a step of its own.
    kProduct,    // The pointwise work on its result can be its epilogue.
    kPointwise,  // Each element is an expression in a few of its operands'.
    kCostly,     // The same, but not worth computing twice.
    kFree,       // Only computes with positions, so there is nothing to save by storing it.
  };
  struct Operand {
    int value;
    bool keeps_position;  // Whether element i of the result reads element i of it.
    Reuse reuse = Reuse::kOnce;
  };

  Role role = Role::kOpaque;
  std::vector<Operand> operands;
  int result = -1;  // -1 unless it has exactly one.
  bool is_output = false;
};

struct FusionRules {
  int max_nodes;     // In one step.
  int max_operands;  // The values that one step reads, and those that it stores beside its root's.
  // Whether any step can compute its operands, at any position. Otherwise only a pointwise step
  // can, and only at the position of its result.
  bool inlines_anywhere = false;
  // Whether a step may also store a value that it computes on the way, for later steps.
  bool stores_several = false;
  // Whether a node gives the same result as late as a root. By default it does.
  std::function<bool(int node, int root)> may_delay = {};
};

// Each is indexed by node.
struct Fusion {
  // The node in whose step it runs, which is itself for a root. A free node may run in others too.
  std::vector<int> root;
  std::vector<bool> is_stored;
  // For a root, the product whose epilogue it is (which may be itself), or -1. Their results
  // correspond element by element, in row-major order.
  std::vector<int> product;

  bool is_root(int node) const { return root[node] == node; }
  // For each root, its step's nodes in order; for any other node, nothing.
  std::vector<std::vector<int>> groups() const;
};

// The nodes are in an order in which they can run, and a step runs in its root's place.
Fusion fuse(const std::vector<Fusible>& nodes, const FusionRules& rules);

}  // namespace tenon::planning
