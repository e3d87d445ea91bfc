#include "runtime/execution/runners.h"

#include <algorithm>

namespace tenon::runtime {

std::unique_ptr<Runner> RunnerPool::take(const std::shared_ptr<Budget>& budget) {
  const bool is_limited = budget->limit != SIZE_MAX;
  std::unique_ptr<Runner> runner;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    const auto is_own = [&](const std::unique_ptr<Runner>& each) { return each->budget == budget; };
    const auto own = is_limited ? std::ranges::find_if(idle_, is_own) : idle_.end();
    if (own != idle_.end()) std::swap(*own, idle_.back());
    runner = std::move(idle_.back());
    idle_.pop_back();
  }
  if (runner && is_limited && runner->budget != budget) runner.reset();
  if (!runner) runner = std::make_unique<Runner>(plan_, backends_);
  if (runner->budget != budget) runner->budget = budget;
  return runner;
}

void RunnerPool::give_back(std::unique_ptr<Runner> runner) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(runner));
  } catch (const std::bad_alloc&) {  // The runner is freed instead.
  }
}

MemoryReport RunnerPool::latest_memory() const {
  const std::lock_guard lock(mutex_);
  return idle_.empty() ? MemoryReport() : idle_.back()->executor.memory();
}

void RunnerPool::trim() {
  std::vector<std::unique_ptr<Runner>> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(idle_);
}

}  // namespace tenon::runtime
