// What is known of one step of a region, whichever backend runs it.
#pragma once

#include <string>
#include <vector>

namespace tenon::planning {

struct Step {
  std::string kind;          // The kernel, such as "product f32" or "chain".
  std::vector<int> nodes;    // Those of the region whose work it does, or prepares.
  std::vector<int> buffers;  // All that it reads or writes.
};

// Such as "product f32: nodes 3 4, buffers 0 7 8".
std::string describe(const Step& step);

}  // namespace tenon::planning
