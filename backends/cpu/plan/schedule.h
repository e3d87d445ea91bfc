// A finished plan: all that a region needs to run.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/cpu/plan/frame.h"
#include "backends/planning/step.h"
#include "tenon/plugins/backend.h"

namespace tenon::cpu {

using StepKernel = std::function<void(const Frame&)>;

struct Schedule {
  struct Argument {
    int buffer, index;
  };
  struct Fixed {
    int buffer;
    char* data;
  };
  struct Temporary {
    int buffer;
    Size offset;
  };

  void run(const plugins::Call& call) const;

  std::shared_ptr<const Engine> engine;
  SizeTable sizes;

  // Each has an entry for each step.
  std::vector<Step> steps;
  std::vector<StepKernel> kernels;
  std::vector<std::string> places;  // For errors.

  size_t buffer_count = 0;
  std::vector<Argument> inputs, outputs;
  std::vector<Fixed> constants;
  std::vector<Temporary> temporaries;
  // The workspace holds each thread's scratch memory, and then the temporaries.
  Size scratch_pitch, workspace_bytes;

  std::shared_ptr<char> weights;
  std::vector<std::vector<char>> owned;
};

}  // namespace tenon::cpu
