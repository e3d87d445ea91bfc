#include "effects/src/log_space.h"

#include <bit>

namespace tenon::effects {
namespace {

constexpr size_t kLeastChunkBytes = 64 << 10;

// Devices copy fastest between addresses with this alignment.
constexpr size_t kAlignment = 16;

size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

LogSpace::~LogSpace() {
  shrink();
  for (const Chunk& chunk : busy_) memory_.deallocate(chunk.buffer, chunk.capacity);
}

LogSpace::Piece LogSpace::take(size_t bytes) {
  bytes = aligned(bytes);
  if (busy_.empty() || busy_.back().capacity - busy_.back().filled < bytes) {
    open_chunk(std::bit_ceil(std::max(bytes, kLeastChunkBytes)));
  }
  demand_.observe(busy_bytes_);
  const auto chunk = std::prev(busy_.end());
  ++chunk->piece_count;
  return {chunk, std::exchange(chunk->filled, chunk->filled + bytes), bytes};
}

void LogSpace::give_back(const Piece& piece) noexcept {
  Chunk& chunk = *piece.chunk;
  if (piece.offset + piece.bytes == chunk.filled) chunk.filled = piece.offset;
  if (--chunk.piece_count > 0) return;
  chunk.filled = 0;
  busy_bytes_ -= chunk.capacity;
  spare_bytes_ += chunk.capacity;
  std::list<Chunk>& spare = spare_.find(chunk.capacity)->second;
  spare.splice(spare.begin(), busy_, piece.chunk);
}

void LogSpace::end_cycle() noexcept {
  // Twice the demand, because pieces do not fall into chunks the same way in every cycle.
  shrink_to(2 * std::max(demand_.end_cycle(), kLeastChunkBytes));
}

void LogSpace::open_chunk(size_t capacity) {
  std::list<Chunk>& spare = spare_[capacity];
  if (spare.empty()) {
    std::list<Chunk> fresh(1);
    fresh.front() = {.buffer = memory_.allocate(capacity), .capacity = capacity};
    busy_.splice(busy_.end(), fresh);
  } else {
    busy_.splice(busy_.end(), spare, spare.begin());
    spare_bytes_ -= capacity;
  }
  busy_bytes_ += capacity;
}

void LogSpace::shrink_to(size_t bytes) noexcept {
  for (auto size = spare_.rbegin(); size != spare_.rend(); ++size) {
    std::list<Chunk>& spare = size->second;
    for (; !spare.empty() && bytes_reserved() > bytes; spare.pop_back()) {
      memory_.deallocate(spare.back().buffer, spare.back().capacity);
      spare_bytes_ -= spare.back().capacity;
    }
  }
}

}  // namespace tenon::effects
