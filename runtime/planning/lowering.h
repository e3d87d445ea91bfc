// Rewrites a program until the backends have claimed all of it.
#pragma once

#include "runtime/planning/merging.h"
#include "runtime/planning/paging.h"
#include "runtime/planning/placement.h"
#include "runtime/planning/state_use.h"

namespace tenon::runtime {

// A part of a ref as a tensor that the next node writes in place. The host has logged it.
extern const compiler::Operation kRefWindow;

struct Lowered {
  compiler::Program program;
  Placement placement;  // Of the nodes of `program`.
  // Where all refs lie: on the first device, if it can write them, or else on the host (null).
  const Backend* state_memory = nullptr;

  // The types of the parameters as the caller knows them. A sliding window's length is left open
  // in `program`.
  compiler::Types declared;
  // These two have one entry for each ref among them.
  std::vector<compiler::StateAxes> state_axes;
  std::vector<PagedRef> paging;
  Merging merging;
};

// Throws for a node that no backend can run.
Lowered lower(const compiler::Program& program, const compiler::Environment& environment,
              const Backends& backends, StateUse use, const Refusals& refusals);

// Such as `matmul "/layer.0/MatMul"`.
std::string describe(const compiler::Node& node);

}  // namespace tenon::runtime
