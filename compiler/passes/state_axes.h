// Which axis of each piece of state is its batch, and which is its history.
#pragma once

#include <optional>

#include "compiler/ir/program.h"

namespace tenon::compiler {

struct StateAxes {
  std::optional<int> rows;  // The items of the batch, or the beams.
  // More than 1 where heads are folded into the batch, and 0 if the program does not show how many.
  int64_t rows_per_item = 1;
  std::optional<int> length;  // The axis that runs add to.
  // Whether cutting it there, or else leaving it alone, gives what fewer runs would have.
  bool can_be_cut_back = true;
};

// One for each ref among the parameters of a program whose updates are in place. `declared` has the
// types of the parameters from before that.
std::vector<StateAxes> find_state_axes(const Program& program, const Types& declared);

}  // namespace tenon::compiler
