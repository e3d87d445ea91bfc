#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace tenon::effects {

// A queue that shrinks at both ends. std::deque would allocate and free blocks as a steady stream
// of items passed through it.
template <typename Item>
class Ring {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  Item& operator[](size_t index) { return slots_[(head_ + index) & (slots_.size() - 1)]; }
  Item& front() { return (*this)[0]; }
  Item& back() { return (*this)[size_ - 1]; }

  // After this, the next `push_back` cannot fail.
  void reserve_one() {
    if (size_ == slots_.size()) reallocate(std::max(kLeastCapacity, 2 * size_));
  }

  void push_back(Item item) {
    reserve_one();
    (*this)[size_++] = std::move(item);
  }

  void pop_back() {
    back() = Item();
    --size_;
  }

  void pop_front() {
    front() = Item();
    head_ = (head_ + 1) & (slots_.size() - 1);
    --size_;
  }

  // Frees the slots of an empty ring that has far more than `needed`.
  void trim(size_t needed) noexcept {
    if (empty() && slots_.size() > std::max(kLeastCapacity, 4 * needed)) *this = Ring();
  }

 private:
  static constexpr size_t kLeastCapacity = 16;

  void reallocate(size_t capacity) {
    std::vector<Item> slots(capacity);
    for (size_t index = 0; index < size_; ++index) slots[index] = std::move((*this)[index]);
    slots_ = std::move(slots);
    head_ = 0;
  }

  std::vector<Item> slots_;  // A power of two of them.
  size_t head_ = 0;
  size_t size_ = 0;
};

}  // namespace tenon::effects
