#pragma once

#include <deque>

#include "runtime/execution/frame.h"
#include "runtime/execution/reports.h"
#include "runtime/host/launch.h"
#include "runtime/host/queues.h"

namespace tenon::runtime {

class Profiler;

// All that one session needs to run a plan.
struct Executor {
  Executor(const ExecutionPlan& plan, const Backends& backends);
  Executor(const Executor&) = delete;

  void check_poll() const {
    if (poll) poll();
  }
  // All but the state and the log.
  MemoryReport memory() const;

  const ExecutionPlan& plan;
  const Backends& backends;
  const std::shared_ptr<Budget> budget = std::make_shared<Budget>();
  Queues queues;
  std::deque<Launch> launches;  // One for each backend.
  std::function<void()> poll;
  Profiler* profiler = nullptr;
  compiler::Integers integers;  // For a step's own use.

  // The region that is running.
  Frame* running_frame = nullptr;
  const Step* running_step = nullptr;

  // For each function, a frame for each of its calls that have been under way at once.
  struct Calls {
    std::deque<Frame> frames;
    size_t active = 0;
  };
  std::deque<Calls> calls;
  int depth = 0;
  std::optional<Frame> main;
};

}  // namespace tenon::runtime
