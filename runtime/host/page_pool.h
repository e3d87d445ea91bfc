// Pages of state, which the sessions of one model take, share and give back from any thread.
//
// A backend sees all of them as one tensor, so they lie in one range of addresses. On the host that
// is reserved at the first use and never moves; only the pages in use take memory. On a device it
// is one buffer, which moves to a larger one when it is full.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/host/value.h"

namespace tenon::runtime {

// A page is [heads, length, depth]: some consecutive positions of one row of the state.
struct PageShape {
  compiler::DType dtype;
  int64_t heads, length, depth;

  int64_t position_bytes() const { return depth * static_cast<int64_t>(size_of(dtype)); }
  int64_t head_bytes() const { return length * position_bytes(); }
  int64_t bytes() const { return heads * head_bytes(); }
  bool operator==(const PageShape&) const = default;
};

// Copies share the page, and the last one gives it back.
struct Page {
  std::shared_ptr<void> holders;
  int64_t index;  // In the pool's tensor.
};

class PagePool : public std::enable_shared_from_this<PagePool> {
 public:
  // `memory` is null for the host. Users of a device's pool must hold its channel.
  PagePool(const PageShape& shape, const Backend* memory);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  const PageShape& shape() const { return shape_; }
  const Backend* memory() const { return memory_; }
  // As many as the memory could ever hold.
  int64_t capacity() const { return capacity_; }
  // Points a tensor at the first page. It shows the pages that are in use now, until one is
  // written.
  void show_in(RuntimeValue& tensor, Queue& queue);
  // Bytes of a page in use, and further rows of them a pitch apart. Valid until the next `take`.
  effects::Rows rows_in(const Page& page, int64_t offset, int64_t pitch = 0) const {
    void* const start = memory_ ? buffer_.get() : address_;
    return {start, static_cast<size_t>(page.index * shape_.bytes() + offset), pitch};
  }

  // Its contents are whatever its last user left. It counts towards the queue's budget.
  Page take(Queue& queue);
  int64_t pages_in_use() const;
  // Returns the memory of the pages that are not in use to the system.
  void trim();

 private:
  void reserve_addresses();
  bool extend_on_host(size_t bytes);
  bool extend_on_device(size_t bytes, const Queue& queue);
  int64_t take_index(const Queue& queue);
  void give_back(int64_t index) noexcept;
  void drop_spare_pages() noexcept;

  const PageShape shape_;
  const Backend* const memory_;
  const int64_t capacity_;
  std::once_flag is_reserved_;
  char* address_ = nullptr;

  mutable std::mutex mutex_;
  Buffer buffer_;  // On a device.
  int64_t used_ever_ = 0;
  size_t usable_bytes_ = 0;  // From the start of the range.
  // Free pages that still have their memory, and those that do not.
  std::vector<int64_t> spare_, dropped_;
};

}  // namespace tenon::runtime
