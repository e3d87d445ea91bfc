#include "backends/planning/lifetimes.h"

#include <algorithm>
#include <cmath>

namespace tenon::planning {

Slots assign_slots(const std::map<int, Size>& temporaries, std::span<const Step> steps) {
  std::map<int, const Step*> last_use;
  for (const Step& step : steps) {
    for (const int buffer : step.buffers) {
      if (temporaries.contains(buffer)) last_use[buffer] = &step;
    }
  }

  Slots slots;
  std::vector<int> vacant;
  // The nearest in size, and of those the last to be vacated, which is still in the cache.
  const auto take_slot = [&](Size bytes) {
    const auto best = std::ranges::min_element(vacant.rbegin(), vacant.rend(), {}, [&](int slot) {
      return std::abs(slots.bytes[slot].guess() - bytes.guess());
    });
    if (best == vacant.rend()) {
      slots.bytes.push_back(bytes);
      return static_cast<int>(slots.bytes.size()) - 1;
    }
    const int slot = *best;
    vacant.erase(std::next(best).base());
    slots.bytes[slot] = max(slots.bytes[slot], bytes);
    return slot;
  };
  for (const Step& step : steps) {
    for (const int buffer : step.buffers) {
      if (!last_use.contains(buffer) || slots.holder.contains(buffer)) continue;
      slots.holder[buffer] = take_slot(temporaries.at(buffer));
    }
    for (const int buffer : step.buffers) {
      const auto found = last_use.find(buffer);
      if (found == last_use.end() || found->second != &step) continue;
      vacant.push_back(slots.holder[buffer]);
      last_use.erase(found);
    }
  }
  return slots;
}

}  // namespace tenon::planning
