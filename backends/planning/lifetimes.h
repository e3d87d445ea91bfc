// Temporaries whose lives do not overlap share a slot of the workspace.
#pragma once

#include <map>
#include <span>

#include "backends/planning/sizes.h"
#include "backends/planning/step.h"

namespace tenon::planning {

struct Slots {
  Shape bytes;                // Of each slot: the most that any of its temporaries needs.
  std::map<int, int> holder;  // The slot of each temporary that some step uses.
};

// `temporaries` has the bytes of each buffer that lives in the workspace. One lives from the first
// step that names it to the last.
Slots assign_slots(const std::map<int, Size>& temporaries, std::span<const Step> steps);

}  // namespace tenon::planning
