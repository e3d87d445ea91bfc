// Memory and queues, of the host and of devices alike.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/host/channel.h"
#include "tenon/effects/undo_log.h"

namespace tenon::runtime {

// An address in host memory, or a device's handle.
using Buffer = std::shared_ptr<void>;

// The bytes that one session has allocated, in all memories, and the most that it may.
struct Budget {
  size_t limit = SIZE_MAX;
  std::atomic<size_t> used = 0;  // Any thread may release an output.
};

// Bytes that count towards a budget for as long as this lives.
class Expense {
 public:
  Expense(std::shared_ptr<Budget> budget, size_t bytes)
      : budget_(std::move(budget)), bytes_(bytes) {
    if (budget_) budget_->used += bytes_;
  }
  Expense(Expense&&) = default;
  ~Expense() {
    if (budget_) budget_->used -= bytes_;
  }

 private:
  std::shared_ptr<Budget> budget_;
  size_t bytes_;
};

// Whether nobody else holds it, so that it may be written.
template <class T>
bool is_only_holder(const std::shared_ptr<T>& pointer) {
  if (pointer.use_count() > 1) return false;
  // The last other holder may have been another thread. Dropping a copy orders us after it, as a
  // fence would, but TSan understands no fences.
  std::shared_ptr<T>(pointer).reset();
  return true;
}

// A session's way to one backend: its work, in order, and its memory. By default, the host's.
class Queue : public effects::Memory {
 public:
  Queue() = default;
  explicit Queue(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  const Backend* memory() const { return channel_ ? channel_->backend().memory() : nullptr; }
  void* handle() const { return channel_ ? channel_->handle() : nullptr; }
  const std::shared_ptr<Channel>& channel() const { return channel_; }

  // Counts what is allocated from now on.
  void charge(std::shared_ptr<Budget> budget) { budget_ = std::move(budget); }

  // The bytes that the budget has left.
  size_t headroom() const;
  // With room to grow, unless there is a budget that the room would use up.
  size_t with_slack(size_t bytes) const;

  // For memory that comes from elsewhere. Throws if the budget has no room for it.
  Expense spend(size_t bytes);

  // Aligned to 64 bytes or more. A device's buffer waits for the queue before it is released.
  Buffer make_buffer(size_t bytes);
  // Either side that is not this queue's memory is the host's.
  void transfer(int32_t direction, effects::Rows to, effects::Rows from, size_t row_bytes,
                size_t rows);
  void wait();

  // For the undo log.
  void* allocate(size_t bytes) override;
  void deallocate(void* buffer, size_t bytes) noexcept override;
  void copy(effects::Rows to, effects::Rows from, size_t row_bytes, size_t rows) override;

 private:
  void require_headroom(size_t bytes) const;

  std::shared_ptr<Channel> channel_;  // Shared with the buffers, which may outlive the queue.
  std::shared_ptr<Budget> budget_;
};

// The buffers of one value that outlives the step that makes it. A buffer is used again once
// nobody else holds it, so a loop or a repeated run alternates between a few and allocates nothing.
class Pool {
 public:
  const Buffer& take(size_t bytes, Queue& queue);

 private:
  struct Entry {
    Buffer buffer;
    size_t bytes = 0;
  };

  std::array<Entry, 3> entries_;
  size_t next_victim_ = 0;
};

// One buffer that only grows. Its contents do not survive growing.
class Scratch {
 public:
  void* reserve(size_t bytes, Queue& queue);
  size_t bytes() const { return bytes_; }
  // The most that has been reserved since the last call of this, or was in use then.
  size_t take_recent_need() { return std::exchange(most_asked_, last_asked_); }

 private:
  Buffer buffer_;
  size_t bytes_ = 0;
  size_t last_asked_ = 0, most_asked_ = 0;
};

}  // namespace tenon::runtime
