#include "runtime/execution/executor.h"

#include <algorithm>

namespace tenon::runtime {

Executor::Executor(const ExecutionPlan& plan, const Backends& backends)
    : plan(plan), backends(backends), calls(plan.functions.size()) {
  for (size_t i = 0; i < backends.size(); ++i) {
    launches.emplace_back().allocate = [this](int32_t output) -> std::pair<RuntimeValue&, Pool&> {
      const Slot slot = running_step->results.at(output);
      const auto is_it = [&](const auto& entry) { return entry.first == slot; };
      if (std::ranges::none_of(running_step->unsized, is_it))
        compiler::fail("output {} already has memory", output);
      return {running_frame->values[slot], running_frame->pools[slot]};
    };
    launches.back().threads = backends[i]->services().threads.get();
  }
  main.emplace(*this, plan.main);
}

void Executor::serve(Queues& session_queues, const std::function<void()>& stop_check) {
  queues = &session_queues;
  poll = &stop_check;
  for (size_t i = 0; Launch & launch : launches) launch.serve(session_queues.of(i++), stop_check);
}

void Executor::forget_state() noexcept {
  const auto forget = [](Frame& frame) {
    for (RuntimeValue& value : frame.values) value.owner.reset();
    for (const Slot slot : frame.routine.body.parameters) frame.values[slot].storage.reset();
    frame.spare.clear();
  };
  forget(*main);
  for (Calls& each : calls) std::ranges::for_each(each.frames, forget);
}

MemoryReport Executor::memory() const {
  MemoryReport report;
  for (const auto& [home, scratch] : merged) report.workspace += scratch.bytes();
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

bool Executor::has_outlived_its_peak() {
  constexpr size_t kWorthFreeing = size_t{4} << 20;
  size_t held = 0, needed = 0;
  const auto add = [&](Scratch& scratch) {
    held += scratch.bytes();
    needed += scratch.take_recent_need();
  };
  const auto add_arenas = [&](Frame& frame) {
    for (Frame::Sizes& sizes : frame.phases) {
      for (auto& [home, arena] : sizes.arenas) add(arena);
    }
  };
  add_arenas(*main);
  for (Calls& each : calls) std::ranges::for_each(each.frames, add_arenas);
  for (auto& [home, scratch] : merged) add(scratch);
  for (const Launch& launch : launches) add(launch.scratch);
  return held > kWorthFreeing && held / 4 > needed;
}

}  // namespace tenon::runtime
