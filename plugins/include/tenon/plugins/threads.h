// Loops over a model's threads, which the host lends to all of its backends.
//
//   call.threads().for_each(rows, /*nanoseconds=*/columns, [&](int64_t row) { ... });
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "tenon/plugins/abi.h"

namespace tenon::plugins {

// The tasks of a loop that fall to one thread: a block of its own, which keeps its data in one
// core's cache from loop to loop, and then what the others have not begun.
class Share {
 public:
  // All of the tasks, for a thread that works alone.
  explicit Share(int64_t tasks) : end_(tasks) {}
  explicit Share(TenonShare& lent) : lent_(&lent), worker_(static_cast<int>(lent.worker)) {}

  // Below Threads::size(), and no other thread's in this loop.
  int worker() const { return worker_; }

  // For `for (int64_t task; share.take(task);)`.
  bool take(int64_t& task) {
    if (next_ == end_ && !(lent_ && lent_->take(lent_, &next_, &end_))) return false;
    task = next_++;
    return true;
  }

 private:
  TenonShare* lent_ = nullptr;
  int worker_ = 0;
  int64_t next_ = 0, end_ = 0;
};

// A handle, which may be copied and kept for as long as the backend lives. Under a host that lends
// no threads, each loop runs on its caller.
class Threads {
 public:
  explicit Threads(const TenonThreads* lent = nullptr)
      : lent_(lent), size_(lent ? static_cast<int>(lent->count) : 1) {}

  // The most that take part in a loop, the caller included.
  int size() const { return size_; }

  // Calls `task(index)` for each index below `tasks`. `nanoseconds` is a rough cost of one task,
  // from which the number of threads follows. If tasks throw, so does this, once all have ended.
  template <class Task>
  void for_each(int64_t tasks, int64_t nanoseconds, const Task& task) const {
    run(tasks, nanoseconds, [&](Share& share) {
      for (int64_t index; share.take(index);) task(index);
    });
  }

  // The same for work that each thread prepares once: calls `body(share)` on each that takes part.
  template <class Body>
  void run(int64_t tasks, int64_t nanoseconds, const Body& body) const {
    if (size_ == 1 || tasks <= 1 || tasks * nanoseconds < kLeastSharedNanoseconds) {
      Share all(tasks);
      return body(all);
    }
    Loop loop{&body,
              [](const void* self, Share& share) { (*static_cast<const Body*>(self))(share); }};
    lent_->run(lent_, tasks, nanoseconds, Loop::join, &loop);
    if (loop.failure) std::rethrow_exception(loop.failure);
  }

 private:
  // A shorter loop is over before another thread could join it.
  static constexpr int64_t kLeastSharedNanoseconds = 3000;

  struct Loop {
    const void* body;
    void (*call)(const void*, Share&);
    std::atomic<bool> has_failed = false;
    std::exception_ptr failure = nullptr;

    static void join(void* self, TenonShare* lent) noexcept {
      Loop& loop = *static_cast<Loop*>(self);
      try {
        Share share(*lent);
        loop.call(loop.body, share);
      } catch (...) {
        if (!loop.has_failed.exchange(true)) loop.failure = std::current_exception();
      }
    }
  };

  const TenonThreads* lent_;
  int size_;
};

}  // namespace tenon::plugins
