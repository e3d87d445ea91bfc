// Finds the stages that do the work of the nodes after a product.
#pragma once

#include "backends/cpu/plan/epilogue.h"

namespace tenon::cpu {

// A value as a matrix like the product's, if strides can say that.
using AsMatrix = std::function<std::optional<View>(const View&)>;

struct Staging {
  std::vector<PlannedStage> stages;
  const Node* last;       // The node whose result the stages give.
  std::vector<int> rest;  // The nodes that they leave.
};

// `nodes` are the others of the product's group. Whatever they read from outside is a matrix.
Staging find_stages(Lowering& lowering, const Node& product, std::vector<int> nodes,
                    const AsMatrix& as_matrix);

// Makes single stages of the runs that quantised layers have. If the last ones only round for a
// store of bytes, takes them off and returns the zero point that they add.
std::optional<float> merge_stages(Plan& plan, std::vector<PlannedStage>& stages, DType stored);

}  // namespace tenon::cpu
