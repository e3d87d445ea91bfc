#include "backends/gpu/fusion.h"

#include <algorithm>
#include <set>

#include "backends/gpu/scalars.h"

namespace tenon::gpu {
namespace {

// These bound a kernel's arguments, of which OpenCL promises only 1024 bytes, and its length.
constexpr size_t kMaxFusedParts = 8;
constexpr int kMaxOperands = 32, kMaxNodes = 48;

using planning::Fusible;
using planning::Reuse;

// Whether it only computes with positions, or unpacks what it reads, so that there is nothing to
// save by storing it.
bool is_free(const Node& node) {
  for (const char* op :
       {"copy", "reshape", "transpose", "slice", "broadcast", "windows", "iota", "gather_pages"}) {
    if (node.op == op) return true;
  }
  return is_decoding(node);
}

Fusible::Role role_of(const Node& node) {
  if (is_free(node) || (node.op == "sizes" && is_pointwise(node))) return Fusible::Role::kFree;
  if (node.op == "matmul") return Fusible::Role::kProduct;
  if (!is_pointwise(node)) return Fusible::Role::kOpaque;
  return is_costly(node.op) || node.op == "resample" ? Fusible::Role::kCostly
                                                     : Fusible::Role::kPointwise;
}

bool keeps_position(const Dataflow& flow, const Node& node, size_t operand) {
  if (node.op == "reshape" || node.op == "copy") return true;
  return is_elementwise(node.op) && flow.operand(node, operand).shape == flow.result(node).shape;
}

Reuse reuse_of(const Dataflow& flow, const Node& node, size_t operand) {
  const std::string& op = node.op;
  for (const char* reader : {"matmul", "conv", "argsort", "top_k", "resample", "gather_pages"}) {
    if (op == reader) return Reuse::kMany;
  }
  if (is_decoding(node)) return Reuse::kMany;
  if (is_attention(node) && (operand == 1 || operand == 2)) return Reuse::kMany;
  if (op == "broadcast" || op == "windows" || op == "rotary") return Reuse::kBroadcast;
  if (op == "scatter" || op == "store") return operand < 2 ? Reuse::kOnce : Reuse::kBroadcast;
  if (is_elementwise(op))
    return keeps_position(flow, node, operand) ? Reuse::kOnce : Reuse::kBroadcast;
  return operand == 0 || op == "concat" ? Reuse::kOnce : Reuse::kBroadcast;
}

// The stores of a region, which limit how late an input may be read.
class Stores {
 public:
  explicit Stores(const Dataflow& flow) : flow_(flow) {
    for (int i = 0; i < std::ssize(flow.nodes); ++i) {
      const Node& node = flow.nodes[i];
      if (node.op == "store") by_type_.emplace(stored_type(flow.operand(node, 0).dtype), i);
    }
  }

  // Whether one up to that root could change what the node reads. Two inputs may be views of one
  // state, so any of the target's type is suspect.
  bool may_overwrite(int node, int root) const {
    return std::ranges::any_of(flow_.nodes[node].operands, [&](int operand) {
      const FlowTensor& tensor = flow_.tensors[operand];
      if (tensor.input < 0 || tensor.constant) return false;
      const std::string type = stored_type(tensor.dtype);
      return by_type_.lower_bound({type, node}) != by_type_.upper_bound({type, root});
    });
  }

 private:
  const Dataflow& flow_;
  std::set<std::pair<std::string, int>> by_type_;
};

}  // namespace

bool is_pointwise(const Node& node) {
  if (node.op == "concat") return node.operands.size() <= kMaxFusedParts;
  if (node.op == "sizes") return node.dims("values").size() <= kMaxFusedParts;
  return is_free(node) || is_elementwise(node.op) || node.op == "pad" || node.op == "gather" ||
         node.op == "rotary" || node.op == "resample";
}

planning::Fusion fuse(const Dataflow& flow) {
  std::vector<Fusible> nodes;
  for (const Node& node : flow.nodes) {
    Fusible& fusible = nodes.emplace_back(Fusible{.role = role_of(node)});
    if (node.results.size() == 1) {
      fusible.result = node.results[0];
      fusible.is_output = flow.result(node).output >= 0;
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      fusible.operands.push_back({.value = node.operands[i],
                                  .keeps_position = keeps_position(flow, node, i),
                                  .reuse = reuse_of(flow, node, i)});
    }
  }
  const Stores stores(flow);
  return planning::fuse(
      nodes, {.max_nodes = kMaxNodes,
              .max_operands = kMaxOperands,
              .inlines_anywhere = true,
              .may_delay = [&](int node, int root) { return !stores.may_overwrite(node, root); }});
}

}  // namespace tenon::gpu
