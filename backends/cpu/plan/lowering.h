// Turns a region's nodes into a plan.
#pragma once

#include <span>
#include <string_view>

#include "backends/cpu/plan/dtypes.h"
#include "backends/cpu/plan/plan.h"
#include "backends/planning/fusion.h"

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
  // In place of `lower`, for one whose size depends on data. It has a region of its own.
  plugins::Region (*compile_alone)(const Graph&) = nullptr;
};

using Operations = std::span<const Operation>;
Operations layout_operations();
Operations indexing_operations();
Operations reduction_operations();
Operations normalisation_operations();
Operations matmul_operations();
Operations gguf_block_operations();
Operations rotary_operations();
Operations convolution_operations();
Operations transposed_convolution_operations();
Operations pooling_operations();
Operations attention_operations();
Operations page_operations();
Operations ordering_operations();
Operations box_operations();
Operations nonzero_operations();
Operations resampling_operations();
Operations group_norm_operations();
Operations attention_gradient_operations();
Operations weight_gradient_operations();
Operations random_operations();

// Null for an elementwise or unknown operation.
const Operation* find_operation(std::string_view name);

// Declines a node whose first operand is not computed in float32.
const char* unless_float(const Graph& graph, const Node& node);

class Lowering {
 public:
  Lowering(std::shared_ptr<const Engine> engine, const Graph& region);

  Plan run() &&;

  // A value as it is stored.
  const View& view(int value) const { return views_[value]; }
  bool is_defined(int value) const { return views_[value].buffer >= 0; }
  const View& operand(const Node& node, size_t index) const { return view(node.operands[index]); }
  // x in another dtype, and in the same order. It is converted once, and a constant now.
  View stored_as(const View& x, DType dtype);
  View computed(const View& x) { return stored_as(x, computed_dtype(x.dtype)); }
  // The same, with consecutive elements on the last axis, and zeros there up to a multiple.
  View staged(const View& x, DType dtype, int64_t multiple);
  // What `make` gives, unless it has been called for the same source and purpose.
  View derive_once(const View& source, const std::string& how, const std::function<View()>& make);

  Shape result_shape(const Node& node) { return plan.sizes().of(graph.result(node).shape); }
  // An integer that was computed in a wider dtype is wrapped into its own.
  void define(const Node& node, const View& result, size_t index = 0);
  void define_as_stored(const Node& node, const View& result) { views_[node.results[0]] = result; }
  // Allocates the node's result, and defines it as it is.
  View allocate_result(const Node& node, DType dtype, const Axes& order = {});
  // The place of the node's result in that of a concatenation which takes it, if that can lie in
  // this dtype and order. What is written there is not copied again.
  std::optional<View> part_of_concat(const Node& node, DType dtype, const Axes& order);
  // As `allocate_result`, but in such a place if there is one.
  View allocate_in_place(const Node& node, DType dtype, const Axes& order);
  // The result of a concatenation, if such a part has been asked for.
  std::optional<View> begun_concat(const Node& node) const;
  // The order in which the result's user would like it: dense for an output, or for its transpose.
  std::optional<Axes> wanted_order(const Node& node) const;
  // The dtype in which a chain or an epilogue should leave the node's result.
  DType wanted_dtype(const Node& node) const;
  // The dtype in which to store a result that is only copied from these values.
  DType common_dtype(const Node& node, std::span<const int> values) const;
  // Whether products of this dtype are done in bfloat16.
  bool multiplies_in_bfloat16(DType dtype) const;

  // The nodes of the step that a node is part of, in order.
  std::span<const int> group_of(const Node& node) const;
  bool is_stored(const Node& node) const { return fusion_.is_stored[graph.index_of(node)]; }

  const Graph& graph;
  Plan plan;
  // Buffers of packed weights, by a description of what was packed.
  std::map<std::vector<int64_t>, int> packed;

 private:
  struct Derived {
    View source;
    std::string how;
    View result;
  };

  void lower_group(int root);

  std::vector<View> views_;
  Fusion fusion_;
  std::vector<std::vector<int>> groups_;
  std::map<int, View> begun_concats_;    // By node.
  std::multimap<int, Derived> derived_;  // By the buffer of the source.
};

}  // namespace tenon::cpu
