#include "backends/cpu/plan/elementwise.h"

#include <algorithm>

#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/maps.h"

namespace tenon::cpu {
namespace {

// A power that is a product goes by that product's name, and has no second operand.
std::string_view kernel_name(const Lowering& lowering, const Node& node) {
  if (node.op != "pow" || !lowering.is_defined(node.operands[1])) return node.op;
  if (computed_dtype(lowering.graph.result(node).dtype) != ffi::float32) return node.op;
  const std::optional<float> power = constant_scalar(lowering.plan, lowering.operand(node, 1));
  return power == 2 ? "square" : power == 3 ? "cube" : "pow";
}

}  // namespace

bool has_map(const Kernels& kernels, const Graph& graph, const Node& node) {
  if (node.operands.empty() || node.results.size() != 1) return false;
  const DType from = graph.values[node.operands.back()].dtype, to = graph.result(node).dtype;
  if (node.op == "convert") return can_convert(from, to);
  return find_map(kernels, node.op, computed_dtype(from), computed_dtype(to));
}

std::vector<int> outside_values(const Graph& graph, std::span<const int> nodes) {
  std::vector<int> values;
  for (const int node : nodes) {
    for (const int value : graph.nodes[node].operands) {
      if (std::ranges::count(nodes, graph.values[value].producer) == 0) values.push_back(value);
    }
  }
  return values;
}

ChainBuilder build_chain(Lowering& lowering, std::span<const int> nodes, const View& result,
                         const Axes& order, const std::function<View(const View&)>& as_operand) {
  using Term = ChainBuilder::Term;
  const Graph& graph = lowering.graph;
  ChainBuilder chain(lowering.plan.kernels());
  std::map<int, Term> made;
  const auto term_of = [&](int value) {
    if (made.contains(value)) return made.at(value);
    const View& x = lowering.view(value);
    const bool widens_now = is_narrow_float(x.dtype) && is_small_constant(lowering.plan, x);
    return chain.read(as_operand(widens_now ? lowering.computed(x) : x));
  };
  for (const int index : nodes) {
    const Node& node = graph.nodes[index];
    const DType dtype = graph.result(node).dtype;
    const std::string_view op = kernel_name(lowering, node);
    std::vector<Term> terms;
    for (const int value :
         std::span(node.operands).first(op == node.op ? node.operands.size() : 1)) {
      terms.push_back(term_of(value));
    }
    const Term term =
        op == "convert" ? chain.convert(terms[0], dtype) : chain.apply(op, terms, dtype);
    made.emplace(node.results[0], term);
    if (index == nodes.back()) {
      chain.finish(term, as_operand(result));
    } else if (lowering.is_stored(node)) {
      chain.write(term,
                  as_operand(lowering.allocate_result(node, lowering.wanted_dtype(node), order)));
    }
  }
  return chain;
}

void lower_chain(Lowering& lowering, std::span<const int> nodes) {
  const Graph& graph = lowering.graph;
  const Node& last = graph.nodes[nodes.back()];
  // The results lie as the largest operand does, unless one is an output.
  const bool has_output = std::ranges::any_of(
      nodes, [&](int node) { return graph.result(graph.nodes[node]).output >= 0; });
  const int largest = std::ranges::max(outside_values(graph, nodes), {}, [&](int value) {
    return lowering.view(value).count().guess();
  });
  const Axes order =
      has_output ? Axes()
                 : memory_order(broadcast(lowering.view(largest), lowering.result_shape(last)));
  const View result = lowering.allocate_in_place(last, lowering.wanted_dtype(last), order);
  build_chain(lowering, nodes, result, order, std::identity()).add_to(lowering.plan, "chain");
}

}  // namespace tenon::cpu
