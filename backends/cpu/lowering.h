// Turns a region's nodes into a plan.
#pragma once

#include <span>
#include <string_view>

#include "backends/cpu/plan.h"

namespace tenon::cpu {

using plugins::Graph;
using plugins::Node;

class Lowering;

// An operation that is not elementwise.
struct Operation {
  std::string_view name;
  void (*lower)(Lowering&, const Node&);
  // Why it cannot run the node, or null if it can.
  const char* (*decline)(const Graph&, const Node&) = nullptr;
  uint32_t strided_operands = 0;
  bool has_epilogue = false;  // Whether the chain that uses its result may be done inside it.
};

using Operations = std::span<const Operation>;
Operations layout_operations();
Operations indexing_operations();
Operations reduction_operations();
Operations normalisation_operations();
Operations matmul_operations();
Operations integer_operations();
Operations window_operations();
Operations attention_operations();

// Null for an elementwise or unknown operation.
const Operation* find_operation(std::string_view name);

const char* unless_float32(const Graph& graph, const Node& node);

// Elementwise nodes that make one chain, in order. Only the last one's result is kept.
struct Fusion {
  std::vector<int> nodes;
  int head = -1;  // A node with an epilogue, whose result nothing else uses.
};

class Lowering {
 public:
  Lowering(std::shared_ptr<const Engine> engine, const Graph& region);

  plugins::Region run() &&;

  const Tensor& tensor(int value) const { return tensors_[value]; }
  const Tensor& operand(const Node& node, size_t index) const {
    return tensors_[node.operands[index]];
  }
  Shape result_shape(const Node& node) { return sizes.of(graph.result(node).shape); }

  void define(const Node& node, Tensor result) { tensors_[node.results[0]] = std::move(result); }
  // Allocates the node's result, and defines it.
  Tensor allocate_result(const Node& node, const Axes& order = {});
  // The order in which the result's user would like it: dense for an output, or for its transpose.
  std::optional<Axes> wanted_order(const Node& node) const;

  // The chain that this node is the head of, or null.
  const Fusion* fusion_after(const Node& node) const;

  const Graph& graph;
  Plan plan;
  Sizes& sizes;
  // Buffers of packed weights, by a description of what was packed.
  std::map<std::vector<int64_t>, int> packed;

 private:
  void lower(const Node& node);

  std::vector<Tensor> tensors_;
  std::vector<Fusion> fusions_;
  std::vector<int> fusion_of_;
};

}  // namespace tenon::cpu
