// Loops over a model's threads.
//
// A network is a long series of short loops, and a TBB task for each would cost a tenth of a small
// one. So a TBB worker that has been enlisted stays for the next loop, and goes back to TBB, and to
// sleep, only when none has come for a moment. The caller never waits for a worker to arrive.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "backends/cpu/function_ref.h"

namespace tenon::cpu {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// The tasks that fall to one thread: a block of its own, which keeps its data in one core's cache
// from loop to loop, and then what the others have not begun.
class Share {
 public:
  struct alignas(128) Block {
    std::atomic<int64_t> next;
    int64_t end;
  };

  explicit Share(int64_t count) : end_(count) {}
  Share(Block* blocks, int count, int worker, int64_t grain)
      : blocks_(blocks), count_(count), worker_(worker), grain_(grain) {}

  // Below Team::size(), and no other thread's in this loop.
  int worker() const { return worker_; }

  // For `for (int64_t task; share.take(task);)`.
  bool take(int64_t& task) {
    if (next_ == end_ && !(blocks_ && refill())) return false;
    task = next_++;
    return true;
  }

 private:
  bool refill();

  Block* blocks_ = nullptr;
  int count_ = 1, worker_ = 0, exhausted_ = 0;
  int64_t grain_ = 1, next_ = 0, end_ = 0;
};

class Team {
 public:
  // At most as many threads as the process may use, which is also what 0 asks for.
  explicit Team(int threads);

  int size() const { return size_; }

  // Calls `body(share)` on each thread that takes part. `nanoseconds` is a rough cost of one task.
  // Many threads may call this at once.
  template <class Body>
  void run(int64_t tasks, int64_t nanoseconds, const Body& body) const {
    if (size_ > 1 && tasks > 1 && tasks * nanoseconds >= 2 * kWorthAThread)
      return spread(tasks, nanoseconds, body);
    Share all(tasks);
    body(all);
  }

  template <class Task>
  void for_each(int64_t tasks, int64_t nanoseconds, const Task& task) const {
    run(tasks, nanoseconds, [&](Share& share) {
      for (int64_t index; share.take(index);) task(index);
    });
  }

 private:
  static constexpr int64_t kWorthAThread = 1500;
  struct Workers;

  void spread(int64_t tasks, int64_t nanoseconds, FunctionRef<void(Share&)> body) const;

  int size_;
  std::shared_ptr<Workers> workers_;
  std::shared_ptr<void> arena_;
};

}  // namespace tenon::cpu
