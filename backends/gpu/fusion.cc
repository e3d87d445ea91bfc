#include "backends/gpu/fusion.h"

#include <algorithm>
#include <map>

#include "backends/gpu/scalars.h"

namespace tenon::gpu {
namespace {

// These bound a kernel's arguments, of which OpenCL promises only 1024 bytes, and its length.
constexpr size_t kMaxFusedParts = 8;
constexpr int kMaxOperands = 64;

// How often a kernel reads each element.
enum class Reuse { kOnce, kBroadcast, kMany };

// A root, and a way of indexing inside it. Way 0 is the position in the root's own result.
using Reader = std::pair<int, int>;
using Readers = std::map<Reader, Reuse>;

// Whether it only computes with positions, so that there is nothing to save by storing it.
bool is_free(const Node& node) {
  for (const char* op : {"copy", "reshape", "transpose", "slice", "broadcast", "windows", "iota"}) {
    if (node.op == op) return true;
  }
  return false;
}

// Works from the last node back, so that each knows all that read it.
class Fuser {
 public:
  explicit Fuser(const Dataflow& flow)
      : flow_(flow),
        fusion_{std::vector<bool>(flow.nodes.size()), std::vector<int>(flow.nodes.size(), -1)},
        readers_(flow.tensors.size()),
        operand_counts_(flow.nodes.size()) {}

  Fusion run() && {
    for (int index = std::ssize(flow_.nodes) - 1; index >= 0; --index) {
      const Node& node = flow_.nodes[index];
      if (node.op == "store") next_store_[stored_type(flow_.operand(node, 0).dtype)] = index;
      fusion_.is_root[index] = !can_inline(node);
      const Readers readers = fusion_.is_root[index] ? Readers{{{index, 0}, Reuse::kOnce}}
                                                     : std::move(readers_[node.results[0]]);
      for (const auto& [reader, reuse] : readers) {
        if (node.op == "matmul") fusion_.product[reader.first] = index;
        operand_counts_[reader.first] += node.operands.size();
        read_operands(node, reader, reuse);
      }
    }
    return std::move(fusion_);
  }

 private:
  bool can_inline(const Node& node) const {
    if (node.results.empty() || flow_.result(node).output >= 0) return false;
    const Readers& readers = readers_[node.results[0]];
    for (const auto& [reader, reuse] : readers) {
      if (operand_counts_[reader.first] >= kMaxOperands) return false;
      if (may_be_overwritten(node, reader.first)) return false;
    }
    if (is_free(node) || (node.op == "sizes" && is_pointwise(node))) return true;
    if (readers.size() != 1) return false;
    const auto& [reader, reuse] = *readers.begin();
    if (node.op == "matmul") {
      return reader.second == 0 && is_pointwise(flow_.nodes[reader.first]) &&
             fusion_.product[reader.first] < 0;
    }
    return is_pointwise(node) && reuse <= (is_costly(node.op) ? Reuse::kOnce : Reuse::kBroadcast);
  }

  // Whether a `store` up to that root could change what the node reads. Two inputs may be views of
  // one state, so any of the target's type is suspect.
  bool may_be_overwritten(const Node& node, int root) const {
    return std::ranges::any_of(node.operands, [&](int operand) {
      const Tensor& tensor = flow_.tensors[operand];
      if (tensor.input < 0 || tensor.constant) return false;
      const auto store = next_store_.find(stored_type(tensor.dtype));
      return store != next_store_.end() && store->second <= root;
    });
  }

  Reuse reuse_of(const Node& node, size_t operand) const {
    const std::string& op = node.op;
    if (op == "matmul" || op == "argsort") return Reuse::kMany;
    if (is_attention(node) && (operand == 1 || operand == 2)) return Reuse::kMany;
    if (op == "broadcast" || op == "windows") return Reuse::kBroadcast;
    if (op == "scatter" || op == "store") return operand < 2 ? Reuse::kOnce : Reuse::kBroadcast;
    if (is_elementwise(op)) return keeps_position(node, operand) ? Reuse::kOnce : Reuse::kBroadcast;
    return operand == 0 || op == "concat" ? Reuse::kOnce : Reuse::kBroadcast;
  }

  bool keeps_position(const Node& node, size_t operand) const {
    if (node.op == "reshape" || node.op == "copy") return true;
    return is_elementwise(node.op) &&
           flow_.operand(node, operand).shape == flow_.result(node).shape;
  }

  void read_operands(const Node& node, Reader reader, Reuse reuse) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int way = keeps_position(node, i) ? reader.second : ++last_way_;
      Reuse& known = readers_[node.operands[i]][{reader.first, way}];
      known = std::max({known, reuse, reuse_of(node, i)});
    }
  }

  const Dataflow& flow_;
  Fusion fusion_;
  std::vector<Readers> readers_;
  std::vector<int> operand_counts_;
  std::map<std::string, int> next_store_;
  int last_way_ = 0;
};

}  // namespace

bool is_pointwise(const Node& node) {
  if (node.op == "concat") return node.operands.size() <= kMaxFusedParts;
  if (node.op == "sizes") return node.dims("values").size() <= kMaxFusedParts;
  return is_free(node) || is_elementwise(node.op) || node.op == "pad" || node.op == "gather";
}

Fusion fuse(const Dataflow& flow) { return Fuser(flow).run(); }

}  // namespace tenon::gpu
