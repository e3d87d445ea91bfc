// Decides which tensors get memory. Any other is computed element by element where it is read.
#pragma once

#include <vector>

#include "backends/gpu/dataflow.h"

namespace tenon::gpu {

struct Fusion {
  // For each node, whether it is a root: one with kernels of its own, which store its result.
  std::vector<bool> is_root;
  // For each root, the `matmul` whose epilogue it is, or -1. Their results correspond element by
  // element, in row-major order.
  std::vector<int> product;
};

Fusion fuse(const Dataflow& flow);

// Whether any one element of the node's result is an expression in a few of its operands'.
bool is_pointwise(const Node& node);

}  // namespace tenon::gpu
