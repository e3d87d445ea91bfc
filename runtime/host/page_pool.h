// Pages of state, which the sessions of one model take, share and give back from any thread.
//
// A backend sees all of them as one tensor, so they lie in one range of addresses. That is reserved
// at the first use and never moves; only the pages in use take memory.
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
  std::shared_ptr<char> data;
  int64_t index;  // In the pool's tensor.
};

class PagePool : public std::enable_shared_from_this<PagePool> {
 public:
  explicit PagePool(const PageShape& shape);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  const PageShape& shape() const { return shape_; }
  // As many as the machine's memory could hold.
  int64_t capacity() const { return capacity_; }
  char* address();

  // Its contents are whatever its last user left. It counts towards the queue's budget.
  Page take(Queue& queue);
  int64_t pages_in_use() const;
  // Returns the memory of the pages that are not in use to the system.
  void trim();

 private:
  int64_t take_index();
  void give_back(int64_t index) noexcept;
  void drop_spare_pages() noexcept;

  const PageShape shape_;
  const int64_t capacity_;
  std::once_flag is_reserved_;
  char* address_ = nullptr;

  mutable std::mutex mutex_;
  int64_t used_ever_ = 0;
  size_t usable_bytes_ = 0;  // From the start of the range.
  // Free pages that still have their memory, and those that do not.
  std::vector<int64_t> spare_, dropped_;
};

}  // namespace tenon::runtime
