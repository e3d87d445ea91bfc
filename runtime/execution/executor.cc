#include "runtime/execution/executor.h"

#include <algorithm>

namespace tenon::runtime {

Executor::Executor(const ExecutionPlan& plan, const Backends& backends)
    : plan(plan), backends(backends), queues(backends), calls(plan.functions.size()) {
  queues.charge(budget);
  for (size_t i = 0; i < backends.size(); ++i) {
    launches.emplace_back(queues.of(i)).allocate =
        [this](int32_t output) -> std::pair<RuntimeValue&, Pool&> {
      const Slot slot = running_step->results.at(output);
      const auto is_it = [&](const auto& entry) { return entry.first == slot; };
      if (std::ranges::none_of(running_step->unsized, is_it))
        compiler::fail("output {} already has memory", output);
      return {running_frame->values[slot], running_frame->pools[slot]};
    };
  }
  main.emplace(*this, plan.main);
}

MemoryReport Executor::memory() const {
  MemoryReport report{.total = budget->used};
  const auto add = [&](const Frame& frame) {
    for (const Frame::Sizes& sizes : frame.phases) {
      report.arena += sizes.planned;
      report.unshared += sizes.unshared;
    }
  };
  add(*main);
  for (const Calls& each : calls) std::ranges::for_each(each.frames, add);
  for (const Launch& launch : launches) report.workspace += launch.scratch.bytes();
  return report;
}

}  // namespace tenon::runtime
