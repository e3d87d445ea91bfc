// What an executor can say of its runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::runtime {

// What a region has cost.
struct RegionProfile {
  int64_t calls = 0;
  double seconds = 0;
};

// Bytes, in host and device memory together.
struct MemoryReport {
  size_t arena = 0;      // Values between regions, as planned for the latest shapes.
  size_t unshared = 0;   // What those values would take if none reused another's place.
  size_t workspace = 0;  // What the backends have asked for inside their regions.
  size_t state = 0;
  size_t log = 0;    // What the live checkpoints hold.
  size_t total = 0;  // All that counts towards the budget.
};

}  // namespace tenon::runtime
