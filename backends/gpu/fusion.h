// What the generator can compute element by element where it is read.
#pragma once

#include "backends/gpu/dataflow.h"
#include "backends/planning/fusion.h"

namespace tenon::gpu {

planning::Fusion fuse(const Dataflow& flow);

// Whether any one element of the node's result is an expression in a few of its operands'.
bool is_pointwise(const Node& node);

}  // namespace tenon::gpu
