#pragma once

#include <deque>

#include "runtime/execution/frame.h"
#include "runtime/execution/reports.h"
#include "runtime/host/launch.h"
#include "runtime/host/queues.h"
#include "runtime/host/region_call.h"

namespace tenon::runtime {

class Profiler;

// The working memory for one run of a plan at a time. It holds no state between runs.
struct Executor {
  Executor(const ExecutionPlan& plan, const Backends& backends);
  Executor(const Executor&) = delete;

  // Runs from now on are for the session that has these. `stop_check` stops one by throwing.
  void serve(Queues& session_queues, const std::function<void()>& stop_check);
  // Lets go of the session's state, and of all views of it.
  void forget_state() noexcept;

  void check_poll() const {
    if (*poll) (*poll)();
  }
  // Only the arena and the workspace.
  MemoryReport memory() const;
  // Whether those are far larger than the runs since the last call have needed.
  bool has_outlived_its_peak();

  const ExecutionPlan& plan;
  const Backends& backends;
  Queues* queues = nullptr;
  const std::function<void()>* poll = nullptr;
  std::deque<Launch> launches;  // One for each backend.
  Profiler* profiler = nullptr;
  const RegionWatcher* watcher = nullptr;
  compiler::Integers integers;  // For a step's own use.
  // The operands and results of a call for several sessions, in each memory.
  std::map<const Backend*, Scratch> merged;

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
