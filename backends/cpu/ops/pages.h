// Sequences that lie in pages, which attention reads without a copy.
#pragma once

#include <optional>

#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {

// [batch, heads, length, depth], as one strided tensor or as the operands of gather_pages.
struct Sequences {
  std::vector<View> views() const;
  // Throws unless the pages that a call will read are in the pool.
  void check(const Frame& frame) const;

  Shape shape;
  View elements;  // The tensor, or the pool.
  struct Pages {
    View table, skip;
  };
  std::optional<Pages> pages = {};
  std::optional<View> counts = {};  // Where it is false, elements that are not finite read as 0.
};

// Operand 1 or 2 of attention.
Sequences sequences_of(Lowering& lowering, const Node& attention, size_t operand);

// One head of one item, at the sizes of a call.
class Sequence {
 public:
  Sequence() = default;
  Sequence(const Frame& frame, const Sequences& all, int64_t item, int64_t head);

  // The rows from a position on, of which `run_from` are evenly spaced.
  Lines at(int64_t position) const {
    if (!table_) return {first_.data + position * first_.row, first_.row, first_.column};
    const int64_t place = position + skip_;
    int64_t page = table_[place / page_length_];
    if (page < 0) page += page_count_;
    return {first_.data + page * page_bytes_ + place % page_length_ * first_.row, first_.row,
            first_.column};
  }
  int64_t run_from(int64_t position) const {
    return table_ ? page_length_ - (position + skip_) % page_length_ : INT64_MAX;
  }
  bool counts(int64_t position) const { return !counts_ || counts_[position * counts_step_]; }

 private:
  Lines first_{};
  const int64_t* table_ = nullptr;
  int64_t skip_ = 0, page_length_ = 0, page_bytes_ = 0, page_count_ = 0;
  const char* counts_ = nullptr;
  int64_t counts_step_ = 0;
};

}  // namespace tenon::cpu
