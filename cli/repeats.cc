#include "cli/repeats.h"

#include <algorithm>

namespace tenon::cli {

Repeat leading_repeat(std::span<const int> items) {
  constexpr size_t kLongestPeriod = 1024;
  constexpr size_t kFewestFolded = 4;
  Repeat best;
  size_t most_folded = kFewestFolded - 1;
  for (size_t period = 1; period <= std::min(items.size() / 2, kLongestPeriod); ++period) {
    const auto later = items.subspan(period);
    const size_t matching = std::ranges::mismatch(later, items).in1 - later.begin();
    const size_t folded = matching / period * period;
    if (folded <= most_folded) continue;
    most_folded = folded;
    best = {.period = period, .count = folded / period + 1};
  }
  return best;
}

}  // namespace tenon::cli
