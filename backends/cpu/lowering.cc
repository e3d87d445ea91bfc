#include "backends/cpu/lowering.h"

#include <algorithm>

#include "backends/cpu/fusion.h"

namespace tenon::cpu {
namespace {

// The host passes a view only if every use of it allows one.
bool may_be_strided(const Graph& graph, int value) {
  return std::ranges::all_of(graph.values[value].consumers, [&](int consumer) {
    const Node& node = graph.nodes[consumer];
    const Operation* const operation = find_operation(node.op);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (operation && node.operands[i] == value &&
          operation->strided_operands >> std::min<size_t>(i, 31) & 1)
        return true;
    }
    return false;
  });
}

}  // namespace

const Operation* find_operation(std::string_view name) {
  for (const auto family :
       {layout_operations, matmul_operations, integer_operations, normalisation_operations,
        attention_operations, window_operations, indexing_operations, reduction_operations}) {
    for (const Operation& operation : family()) {
      if (operation.name == name) return &operation;
    }
  }
  return nullptr;
}

const char* unless_float32(const Graph& graph, const Node& node) {
  return graph.operand(node, 0).dtype == ffi::float32 ? nullptr : "its kernel is for float32";
}

Lowering::Lowering(std::shared_ptr<const Engine> engine, const Graph& region)
    : graph(region),
      plan(std::move(engine), region),
      sizes(plan.sizes),
      tensors_(region.values.size()),
      fusions_(find_fusions(region)),
      fusion_of_(region.nodes.size(), -1) {
  for (int i = 0; i < std::ssize(fusions_); ++i) {
    for (const int node : fusions_[i].nodes) fusion_of_[node] = i;
    if (fusions_[i].head >= 0) fusion_of_[fusions_[i].head] = i;
  }
}

Tensor Lowering::allocate_result(const Node& node, const Axes& order) {
  return tensors_[node.results[0]] =
             plan.allocate(graph.result(node).dtype, result_shape(node), order);
}

std::optional<Axes> Lowering::wanted_order(const Node& node) const {
  if (graph.result(node).output >= 0) return row_major(graph.result(node).rank());
  const Node* const user = graph.only_consumer(node.results[0]);
  if (!user || user->op != "transpose") return std::nullopt;
  const std::vector<int64_t> permutation = user->integers("permutation");
  return Axes(permutation.begin(), permutation.end());
}

const Fusion* Lowering::fusion_after(const Node& node) const {
  const int index = fusion_of_[graph.index_of(node)];
  return index < 0 ? nullptr : &fusions_[index];
}

void Lowering::lower(const Node& node) {
  const Fusion* const fusion = fusion_after(node);
  const Node* blamed = &node;  // Of a chain, only a division can fail.
  for (const int index : fusion ? std::span(fusion->nodes) : std::span<const int>()) {
    const Node& link = graph.nodes[index];
    if (link.op == "div" || link.op == "rem") blamed = &link;
  }
  plan.label("in " + blamed->op + (blamed->label.empty() ? "" : " \"" + blamed->label + "\""));
  if (!fusion) return find_operation(node.op)->lower(*this, node);
  // A chain, and its head, wait for its last node, by when all their operands exist.
  if (fusion->nodes.back() != graph.index_of(node)) return;
  if (fusion->head >= 0)
    find_operation(graph.nodes[fusion->head].op)->lower(*this, graph.nodes[fusion->head]);
  if (tensor(node.results[0]).buffer < 0) lower_chain(*this, *fusion);
}

plugins::Region Lowering::run() && {
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    tensors_[graph.inputs[i]] = plan.input(i, may_be_strided(graph, graph.inputs[i]));
  }
  for (const Node& node : graph.nodes) lower(node);
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const Tensor& x = tensor(graph.outputs[i]);
    if (!plan.redirect(x, i)) add_copy(plan, plan.output(i), x);
  }
  return std::move(plan).finish();
}

}  // namespace tenon::cpu
