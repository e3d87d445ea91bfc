// Gathers elementwise nodes into chains, and chains into the products before them.
#pragma once

#include "backends/cpu/chain.h"
#include "backends/cpu/lowering.h"

namespace tenon::cpu {

// The kernel of an elementwise node, or null.
const Map* map_of(const Kernels& kernels, const Graph& graph, const Node& node);

// Every elementwise node is in exactly one.
std::vector<Fusion> find_fusions(const Graph& graph);

void lower_chain(Lowering& lowering, const Fusion& fusion);

// What is done to each block of a product's result while it is still in registers or in the cache.
class Epilogue {
 public:
  // Allocates the node's result, as a matrix whose columns are the last axis of `order`, and takes
  // over the chain that follows if its operands can be seen as such matrices too. Without
  // `product_helps`, there is nothing to request and `finish` does it all.
  Epilogue(Lowering& lowering, const Node& node, const Axes& order, bool product_helps = true);
  // Does nothing to a dense matrix.
  explicit Epilogue(Tensor result) : operands_{std::move(result)} {}

  // The result is first.
  std::vector<Tensor> uses() const;

  // Where a block of the result lies.
  float* target(const Frame& frame, int64_t row, int64_t column) const;
  int64_t pitch(const Frame& frame) const { return frame(operands_[0].shape[1]); }

  // Asks the product of a block for what it can do itself, and then does the rest.
  void request(const Frame& frame, int64_t row, int64_t column, PanelProduct& product) const;
  void finish(const Frame& frame, int64_t row, int64_t column, int64_t rows, int64_t columns) const;

 private:
  std::vector<Tensor> operands_;
  std::optional<Tensor> bias_, addend_;
  bool relu_ = false;
  std::optional<Chain> rest_;
};

}  // namespace tenon::cpu
