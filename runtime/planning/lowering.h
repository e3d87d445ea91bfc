// Rewrites a program until the backends have claimed all of it.
#pragma once

#include "runtime/planning/placement.h"

namespace tenon::runtime {

// A part of a ref as a tensor that the next node writes in place. The host has logged it.
extern const compiler::Operation kRefWindow;

struct Lowered {
  compiler::Program program;
  Placement placement;  // Of the nodes of `program`.
  // Where all refs lie: on the first device, if it can write them, or else on the host (null).
  const Backend* state_memory = nullptr;
};

// Throws for a node that no backend can run.
Lowered lower(const compiler::Program& program, const compiler::Environment& environment,
              const Backends& backends);

// Such as `matmul "/layer.0/MatMul"`.
std::string describe(const compiler::Node& node);

}  // namespace tenon::runtime
