// What an executor can say of its runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace tenon::runtime {

// What one step of a region, or of the host, has cost in a run.
struct StepProfile {
  std::string kind;
  std::string backend;                       // Or "host".
  std::vector<const compiler::Node*> nodes;  // Of the lowered program.
  bool is_whole_region = false;              // Its backend has reported no steps.
  // What enters and leaves those nodes in the first call, such as "f32[2, 3]".
  std::vector<std::string> inputs, outputs;
  int64_t calls = 0;
  double seconds = 0;
};

struct RunProfile {
  // Enough for a viewer. Later calls still count in `steps`.
  static constexpr size_t kMostCalls = 100'000;

  struct Call {
    size_t step;
    double start;  // In seconds since the run began.
    double seconds;
  };

  std::vector<StepProfile> steps;  // In the order of their first calls.
  std::vector<Call> calls;
};

// How far a batch has come.
struct BatchProgress {
  size_t active = 0;  // The position of the session that is being worked for.
  // The calls of regions that sessions have shared, and how many took part in all.
  int64_t merged_calls = 0, members_of_merged_calls = 0;
};

// Bytes, in host and device memory together.
struct MemoryReport {
  size_t arena = 0;      // Values between regions, as planned for the latest shapes.
  size_t unshared = 0;   // What those values would take if none reused another's place.
  size_t workspace = 0;  // What the backends have asked for inside their regions.
  size_t state = 0;
  size_t log = 0;    // What the live checkpoints hold.
  size_t total = 0;  // All that the session has allocated, which counts towards its budget.
};

}  // namespace tenon::runtime
