#include "runtime/host/page_pool.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace tenon::runtime {
namespace {

constexpr size_t kMostReserved = size_t{256} << 30;
// Memory is made usable in steps, and in huge pages once there is enough of it to fill them.
constexpr size_t kStep = size_t{2} << 20;
// So much may lie free, or else a quarter of what is in use, before it goes back to the system.
constexpr int64_t kSpareBytes = int64_t{16} << 20;

size_t reservable_bytes() {
  const auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  return std::min({memory, kMostReserved, size_t{addresses.rlim_cur / 8}});
}

size_t whole_steps(size_t bytes) { return (bytes + kStep - 1) / kStep * kStep; }

}  // namespace

PagePool::PagePool(const PageShape& shape, const Backend* memory)
    : shape_(shape),
      memory_(memory),
      capacity_(std::max<int64_t>(
          static_cast<int64_t>(memory ? kMostReserved : reservable_bytes()) / shape.bytes(), 1)) {}

PagePool::~PagePool() {
  if (address_) munmap(address_, whole_steps(capacity_ * shape_.bytes()));
}

void PagePool::reserve_addresses() {
  if (memory_) return;
  std::call_once(is_reserved_, [&] {
    const size_t bytes = whole_steps(capacity_ * shape_.bytes());
    void* const range =
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) {
      throw ffi::Error("MemoryError",
                       fmt::format("cannot reserve {} bytes of addresses for state", bytes));
    }
    address_ = static_cast<char*>(range);
    if (bytes > 2 * kStep) madvise(address_ + 2 * kStep, bytes - 2 * kStep, MADV_HUGEPAGE);
  });
}

void PagePool::show_in(RuntimeValue& tensor, Queue& queue) {
  reserve_addresses();
  if (!memory_) return tensor.place(address_, 0, nullptr);
  const std::lock_guard lock(mutex_);
  if (!buffer_) extend_on_device(shape_.bytes(), queue);
  tensor.owner = buffer_;
  tensor.place(buffer_.get(), 0, memory_);
}

bool PagePool::extend_on_host(size_t bytes) {
  const size_t added = whole_steps(bytes) - usable_bytes_;
  if (mprotect(address_ + usable_bytes_, added, PROT_READ | PROT_WRITE) != 0) return false;
  usable_bytes_ += added;
  return true;
}

// The pages count towards their holders' budgets, and so the buffer towards none.
bool PagePool::extend_on_device(size_t bytes, const Queue& queue) {
  Queue uncounted(queue.channel());
  const size_t room = whole_steps(std::max(bytes, usable_bytes_ + usable_bytes_ / 2));
  Buffer larger = uncounted.make_buffer(room);
  uncounted.copy({larger.get()}, {buffer_.get()}, used_ever_ * shape_.bytes(), 1);
  buffer_ = std::move(larger);
  usable_bytes_ = room;
  return true;
}

int64_t PagePool::take_index(const Queue& queue) {
  const std::lock_guard lock(mutex_);
  for (std::vector<int64_t>* free : {&spare_, &dropped_}) {
    if (free->empty()) continue;
    const int64_t index = free->back();
    free->pop_back();
    return index;
  }
  const size_t needed = (used_ever_ + 1) * shape_.bytes();
  const bool has_room = used_ever_ < capacity_ &&
                        (needed <= usable_bytes_ ||
                         (memory_ ? extend_on_device(needed, queue) : extend_on_host(needed)));
  if (!has_room) {
    throw ffi::Error("MemoryError",
                     fmt::format("the state of this model's sessions cannot grow past {} bytes",
                                 used_ever_ * shape_.bytes()));
  }
  // So that giving a page back never allocates.
  for (std::vector<int64_t>* free : {&spare_, &dropped_}) {
    if (free->capacity() <= used_ever_) free->reserve(2 * used_ever_ + 1);
  }
  return used_ever_++;
}

Page PagePool::take(Queue& queue) {
  reserve_addresses();
  Expense expense = queue.spend(shape_.bytes());
  const int64_t index = take_index(queue);
  auto release = [pool = shared_from_this(), index, expense = std::move(expense)](void*) {
    pool->give_back(index);
  };
  return {{static_cast<void*>(this), std::move(release)}, index};
}

void PagePool::give_back(int64_t index) noexcept {
  const std::lock_guard lock(mutex_);
  spare_.push_back(index);
  const int64_t spare = std::ssize(spare_), in_use = used_ever_ - spare - std::ssize(dropped_);
  if (!memory_ && spare * shape_.bytes() > kSpareBytes && spare > in_use / 4) drop_spare_pages();
}

void PagePool::drop_spare_pages() noexcept {
  const auto system_page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::ranges::sort(spare_);
  for (size_t first = 0, end = 0; first < spare_.size(); first = end) {
    do {
      ++end;
    } while (end < spare_.size() && spare_[end] == spare_[end - 1] + 1);
    const size_t from = (spare_[first] * shape_.bytes() + system_page - 1) / system_page;
    const size_t to = (spare_[end - 1] + 1) * shape_.bytes() / system_page;
    if (from < to) madvise(address_ + from * system_page, (to - from) * system_page, MADV_DONTNEED);
  }
  dropped_.insert(dropped_.end(), spare_.rbegin(), spare_.rend());
  spare_.clear();
}

int64_t PagePool::pages_in_use() const {
  const std::lock_guard lock(mutex_);
  return used_ever_ - std::ssize(spare_) - std::ssize(dropped_);
}

// A device's buffer can only go as a whole.
void PagePool::trim() {
  Buffer unused;
  const std::lock_guard lock(mutex_);
  if (!memory_) return drop_spare_pages();
  if (std::ssize(spare_) < used_ever_) return;
  unused = std::move(buffer_);
  spare_.clear();
  used_ever_ = 0;
  usable_bytes_ = 0;
}

}  // namespace tenon::runtime
