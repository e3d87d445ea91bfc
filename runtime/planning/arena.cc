#include "runtime/planning/arena.h"

#include <algorithm>

namespace tenon::runtime {
namespace {

// Only the order of the estimates matters.
constexpr int64_t kTypicalSize = 64;

double estimate_bytes(const abstract::Tensor& type) {
  double bytes = size_of(type.dtype());
  for (const abstract::Dim& dim : type.shape()) bytes *= dim.constant().value_or(kTypicalSize);
  return bytes;
}

}  // namespace

int ArenaLayout::assign(const abstract::Tensor& type, const Backend* memory, int first, int last) {
  for (; !taken_.empty() && taken_.begin()->first < first; taken_.erase(taken_.begin())) {
    const int place = taken_.begin()->second;
    std::multimap<double, int>& free = free_[places_[place]];
    // Ahead of its equals, since the place that was used last is still in the cache.
    free.emplace_hint(free.lower_bound(estimates_[place]), estimates_[place], place);
  }
  const double bytes = estimate_bytes(type);
  std::multimap<double, int>& free = free_[memory];
  int place = std::ssize(places_);
  if (free.empty()) {
    places_.push_back(memory);
    estimates_.push_back(bytes);
  } else {
    auto best = free.lower_bound(bytes);
    if (best == free.end()) --best;
    place = free.extract(best).mapped();
    estimates_[place] = std::max(estimates_[place], bytes);
  }
  taken_.emplace(last, place);
  return place;
}

}  // namespace tenon::runtime
