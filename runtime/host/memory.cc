#include "runtime/host/memory.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

namespace tenon::runtime {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

void* allocate_on_host(size_t bytes) {
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, bytes) != 0) {
    throw ffi::Error("MemoryError", "cannot allocate " + std::to_string(bytes) + " bytes");
  }
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return data;
}

}  // namespace

void Queue::wait() {
  if (channel_) channel_->wait();
}

size_t Queue::headroom() const {
  if (!budget_ || budget_->limit == SIZE_MAX) return SIZE_MAX;
  return budget_->limit - std::min<size_t>(budget_->limit, budget_->used);
}

size_t Queue::with_slack(size_t bytes) const {
  return headroom() == SIZE_MAX ? std::max(bytes, bytes + bytes / 4) : bytes;
}

void Queue::require_headroom(size_t bytes) const {
  if (bytes <= headroom()) return;
  throw ffi::Error(
      "MemoryError",
      fmt::format("{} more bytes would exceed the memory budget of {}, of which {} are in use",
                  bytes, budget_->limit, budget_->used.load()));
}

Expense Queue::spend(size_t bytes) {
  require_headroom(bytes);
  return {budget_, bytes};
}

void* Queue::allocate(size_t bytes) {
  require_headroom(bytes);
  void* data = nullptr;
  if (memory()) {
    checked(memory()->plugin().allocate, memory()->context(), std::max(bytes, kCacheLine), &data);
  } else {
    data = allocate_on_host(std::max(bytes, kCacheLine));
  }
  if (budget_) budget_->used += bytes;
  return data;
}

void Queue::deallocate(void* buffer, size_t bytes) noexcept {
  memory() ? channel_->release(buffer, bytes) : std::free(buffer);
  if (budget_) budget_->used -= bytes;
}

Buffer Queue::make_buffer(size_t bytes) {
  // A buffer in host memory, such as an output, does not keep the backend open.
  Queue home = memory() ? *this : Queue();
  home.charge(budget_);
  return {allocate(bytes), [home = std::move(home), bytes](void* buffer) mutable {
            home.deallocate(buffer, bytes);
          }};
}

void Queue::transfer(int32_t direction, effects::Rows to, effects::Rows from, size_t row_bytes,
                     size_t rows) {
  if (row_bytes == 0 || rows == 0) return;
  if (!memory()) return effects::host_memory().copy(to, from, row_bytes, rows);
  const auto pitch = [&](const effects::Rows& side) -> uint64_t {
    return rows > 1 ? side.stride : row_bytes;
  };
  const TenonCopy copy{sizeof(TenonCopy),
                       direction,
                       {to.buffer, to.offset},
                       {from.buffer, from.offset},
                       row_bytes,
                       rows,
                       pitch(to),
                       pitch(from)};
  checked(memory()->plugin().copy, memory()->context(), handle(), &copy);
}

void Queue::copy(effects::Rows to, effects::Rows from, size_t row_bytes, size_t rows) {
  transfer(TENON_DEVICE_TO_DEVICE, to, from, row_bytes, rows);
}

const Buffer& Pool::take(size_t bytes, Queue& queue) {
  Entry *fitting = nullptr, *vacant = nullptr;
  for (Entry& entry : entries_) {
    if (!is_only_holder(entry.buffer)) continue;
    if (entry.bytes / 4 > bytes + kCacheLine) entry = {};
    if (!fitting && entry.buffer && entry.bytes >= bytes) fitting = &entry;
    if (!vacant) vacant = &entry;
  }
  if (fitting) return fitting->buffer;
  if (!vacant) vacant = &entries_[next_victim_++ % entries_.size()];
  // A value that has grown once is likely to grow again, as a decoder's mask does.
  const size_t room = vacant->buffer && vacant->bytes < bytes ? queue.with_slack(bytes) : bytes;
  *vacant = {};
  *vacant = {queue.make_buffer(room), room};
  return vacant->buffer;
}

void* Scratch::reserve(size_t bytes, Queue& queue) {
  if (!buffer_ || bytes > bytes_) {
    const size_t room = buffer_ ? queue.with_slack(bytes) : bytes;
    buffer_.reset();
    bytes_ = 0;
    buffer_ = queue.make_buffer(room);
    bytes_ = room;
  }
  last_asked_ = bytes;
  most_asked_ = std::max(most_asked_, bytes);
  return buffer_.get();
}

}  // namespace tenon::runtime
