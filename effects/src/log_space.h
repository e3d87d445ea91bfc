#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <map>
#include <utility>

#include "tenon/effects/undo_log.h"

namespace tenon::effects {

// How much of something the next cycle is likely to need: the lower of the last two cycles' peaks.
// So a steady need is kept for, and a single large one is not.
class Demand {
 public:
  void observe(size_t amount) { peak_ = std::max(peak_, amount); }

  size_t end_cycle() {
    const size_t steady = std::min(peak_, previous_peak_);
    previous_peak_ = std::exchange(peak_, 0);
    return steady;
  }

 private:
  size_t peak_ = 0;
  size_t previous_peak_ = 0;
};

// The log's space in one memory: chunks, handed out in pieces. Chunks move between lists by
// splicing, so reusing one allocates nothing.
class LogSpace {
 public:
  struct Chunk {
    void* buffer = nullptr;
    size_t capacity = 0;
    size_t filled = 0;
    size_t piece_count = 0;
  };

  struct Piece {
    std::list<Chunk>::iterator chunk;
    size_t offset = 0;
    size_t bytes = 0;
  };

  explicit LogSpace(Memory& memory) : memory_(memory) {}
  LogSpace(const LogSpace&) = delete;
  ~LogSpace();

  Memory& memory() const { return memory_; }
  size_t bytes_reserved() const { return busy_bytes_ + spare_bytes_; }

  Piece take(size_t bytes);
  void give_back(const Piece& piece) noexcept;

  // Returns the spare chunks that the next cycle is unlikely to need.
  void end_cycle() noexcept;
  void shrink() noexcept { shrink_to(0); }

 private:
  void open_chunk(size_t capacity);
  void shrink_to(size_t bytes) noexcept;

  Memory& memory_;
  std::list<Chunk> busy_;
  std::map<size_t, std::list<Chunk>> spare_;  // By capacity, which is a power of two.
  size_t busy_bytes_ = 0;
  size_t spare_bytes_ = 0;
  Demand demand_;
};

}  // namespace tenon::effects
