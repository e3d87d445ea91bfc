// Finds the layers of a model: stretches of a sequence that follow one another unchanged.
#pragma once

#include <cstddef>
#include <span>

namespace tenon::cli {

struct Repeat {
  size_t period = 1;
  size_t count = 1;
};

// The stretch at the start of `items` whose repeats cover the most. A count of 1 means that there
// is none worth folding.
Repeat leading_repeat(std::span<const int> items);

}  // namespace tenon::cli
