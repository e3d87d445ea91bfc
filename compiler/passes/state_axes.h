// Which axis of each piece of state is its batch, and which is its history.
#pragma once

#include <optional>

#include "compiler/ir/program.h"

namespace tenon::compiler {

struct StateAxes {
  std::optional<int> rows;    // One position for each item of the batch, or each beam.
  std::optional<int> length;  // The axis that runs add to.
  // It has no such axis, and yet every run changes it, so it cannot be cut back to an earlier one.
  bool sums_up_history = false;
};

// One for each ref among the parameters of a program whose updates are in place. `declared` has the
// types of the parameters from before that.
std::vector<StateAxes> find_state_axes(const Program& program, const Types& declared);

}  // namespace tenon::compiler
