// The working memory of a model, which its sessions borrow for a run.
#pragma once

#include <mutex>

#include "runtime/execution/boundary.h"

namespace tenon::runtime {

struct Runner {
  Runner(const ExecutionPlan& plan, const Backends& backends)
      : executor(plan, backends), boundary(executor) {}

  // Counts a run. From time to time it says that a new runner would serve in much less memory.
  bool should_retire() {
    return ++runs % kRunsBetweenReviews == 0 && executor.has_outlived_its_peak();
  }

  static constexpr uint64_t kRunsBetweenReviews = 128;

  Executor executor;
  Boundary boundary;
  uint64_t runs = 0;
  // That of the session which used it last.
  std::shared_ptr<const Budget> budget;
};

// It has as many runners as there have been runs at once. Threads may share it.
class RunnerPool {
 public:
  RunnerPool(const ExecutionPlan& plan, const Backends& backends)
      : plan_(plan), backends_(backends) {}

  // A session with a limit gets its own last runner or a new one, so that all the memory in it
  // counts towards that limit.
  std::unique_ptr<Runner> take(const std::shared_ptr<Budget>& budget);
  void give_back(std::unique_ptr<Runner> runner) noexcept;

  // Of the runner that was given back last.
  MemoryReport latest_memory() const;
  // Frees those that are not in use.
  void trim();

 private:
  const ExecutionPlan& plan_;
  const Backends& backends_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace tenon::runtime
