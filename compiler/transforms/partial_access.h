// Tensors that are read or written a part at a time. Reverse mode must not spend their whole size
// on each part.
#pragma once

#include <set>

#include "compiler/transforms/loops.h"

namespace tenon::compiler {

bool reads_part(const Node& node);

// Those that a scatter takes or gives, and those of which many parts are read.
std::set<ValueId> used_in_parts(const Block& block);

// What a scan must keep of each iteration, for its body to be computed again.
struct Residuals {
  Residuals(const Builder& builder, const Loop& loop);

  // For each carried value. One that is only written and read in parts is not kept; its reads are.
  std::vector<bool> is_kept;
  ValueIds reads;
};

}  // namespace tenon::compiler
