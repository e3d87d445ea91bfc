// Elementwise nodes as chains.
#pragma once

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {

// Whether it is an elementwise node that a chain can do.
bool has_map(const Kernels& kernels, const Graph& graph, const Node& node);

// The values that some nodes read and do not make.
std::vector<int> outside_values(const Graph& graph, std::span<const int> nodes);

// The chain of some nodes, which ends in `result`. Their other stored results are allocated in
// `order`. `as_operand` gives the view through which the chain sees each.
ChainBuilder build_chain(Lowering& lowering, std::span<const int> nodes, const View& result,
                         const Axes& order, const std::function<View(const View&)>& as_operand);

void lower_chain(Lowering& lowering, std::span<const int> nodes);

}  // namespace tenon::cpu
