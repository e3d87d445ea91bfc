// Reads panels of quantised weights: see NarrowFormat.
#pragma once

#include "backends/cpu/kernels/lanes.h"

namespace tenon::cpu {

TENON_INLINE void fetch_ahead(const float* at, int vector) {
  if (vector * sizeof(Packet) % kCacheLine == 0) __builtin_prefetch(at + vector * kLanes + 1024);
}

// The fewest weights of a column that fill whole words, and the rows of words that they take.
template <int kBits>
struct LevelUnit {
  static constexpr int kRows = kBits == 5 ? 5 : kBits == 6 ? 3 : 1;
  static constexpr int kWeights = 32 * kRows / kBits, kQuads = kWeights / 4;

  // Four consecutive levels of each column, one in each byte.
  TENON_INLINE static Words quad(const float* unit, int index) {
    const auto words = UnsignedWords(load_words(unit + (kBits == 8 ? 0 : index / 2 * kPanel)));
    if (kBits == 8) return Words(words);
    const UnsignedWords low = words >> index % 2 * 4 & 0x0f0f0f0f;
    if (kBits == 4) return Words(low);
    const auto high = UnsignedWords(load_words(unit + (kRows - 1) * kPanel));
    const int place = index * (kBits - 4);
    const UnsignedWords moved = place < 4 ? high << (4 - place) : high >> (place - 4);
    return Words(low | (moved & (kBits == 5 ? 0x10101010 : 0x30303030)));
  }
};

// A weight is (level - zero) * scale + minimum.
struct LevelScale {
  Packet scale, zero, minimum;

  TENON_INLINE Packet weights(Words quad, int byte) const {
    return pmadd(to_floats(quad >> 8 * byte & 0xff) - zero, scale, minimum);
  }
};

// One block of a panel after another.
template <int kBits>
class LevelBlock {
 public:
  // The block that holds the weight `first` of each column.
  TENON_INLINE LevelBlock(const NarrowFormat& format, const void* panel, int64_t first = 0)
      : has_zeros_(format.has_zeros),
        scale_bytes_(format.scale_bytes),
        block_(format.block),
        header_bytes_((1 + has_zeros_) * scale_bytes_ * kPanel),
        block_bytes_(header_bytes_ + block_ * kBits / 8 * kPanel),
        factor_bytes_(scale_bytes_ == 1 ? (1 + has_zeros_) * 2 * kPanel : 0),
        factors_(static_cast<const char*>(panel)),
        header_(factors_ + factor_bytes_) {
    if (first == 0) return;
    const int64_t index = first / block_, groups = first / kWeightsInGroup;
    header_ += index * block_bytes_ + groups * factor_bytes_;
    start_ = index * block_;
    if (factor_bytes_ == 0) return;
    factors_ += groups * (kWeightsInGroup / block_ * block_bytes_ + factor_bytes_);
  }

  TENON_INLINE void advance() {
    header_ += block_bytes_;
    start_ += block_;
    if (factor_bytes_ == 0 || start_ % kWeightsInGroup != 0) return;
    factors_ = header_;
    header_ += factor_bytes_;
  }

  // The position of its first weight in a column.
  TENON_INLINE int64_t start() const { return start_; }
  TENON_INLINE const float* words() const {
    return reinterpret_cast<const float*>(header_ + header_bytes_);
  }

  TENON_INLINE void fetch_header_ahead() const {
    for (int64_t at = 0; at < header_bytes_ + factor_bytes_; at += kCacheLine) {
      fetch_ahead(reinterpret_cast<const float*>(header_ + at), 0);
    }
  }

  // Row 0 has the scales, and row 1 the zeros or the minimums. `at` is a column.
  template <int kVectors>
  TENON_INLINE void load_header(int row, int at, Packet (&to)[kVectors]) const {
    const auto fill = [&](auto load_at) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) to[v] = load_at(row * kPanel + at + v * kLanes);
    };
    if (scale_bytes_ == 2) {
      fill([&](int i) { return load_floats<Float16>(header_ + 2 * i, kLanes); });
    } else if (scale_bytes_ == 1) {
      fill([&](int i) {
        return load_floats<int8_t>(header_ + i, kLanes) *
               load_floats<Float16>(factors_ + 2 * i, kLanes);
      });
    } else {
      fill([&](int i) { return load_floats<float>(header_ + 4 * i, kLanes); });
    }
  }

  TENON_INLINE LevelScale scale(int at) const {
    Packet scales[1], seconds[1];
    load_header(0, at, scales);
    if (!has_zeros_) return {scales[0], splat(1 << (kBits - 1)), splat(0)};
    load_header(1, at, seconds);
    if (scale_bytes_ == 4) return {scales[0], seconds[0], splat(0)};
    return {scales[0], splat(0), seconds[0]};
  }

 private:
  const bool has_zeros_;
  const int64_t scale_bytes_, block_, header_bytes_, block_bytes_, factor_bytes_;
  const char *factors_, *header_;
  int64_t start_ = 0;
};

template <class Visit>
TENON_INLINE void with_bits(const NarrowFormat& format, Visit visit) {
  if (format.bits == 4) return visit(std::integral_constant<int, 4>());
  if (format.bits == 5) return visit(std::integral_constant<int, 5>());
  if (format.bits == 6) return visit(std::integral_constant<int, 6>());
  visit(std::integral_constant<int, 8>());
}

template <int kBits>
[[gnu::flatten]] void widen_levels(const NarrowFormat& format, const void* panel, int64_t first,
                                   int64_t count, float* to) {
  using Unit = LevelUnit<kBits>;
  const int64_t length = format.block, end = first + count;
  for (LevelBlock<kBits> block(format, panel, first); block.start() < end; block.advance()) {
    block.fetch_header_ahead();
    for (int at = 0; at < kPanel; at += kLanes) {
      const LevelScale scale = block.scale(at);
      const float* unit = block.words() + at;
      for (int64_t k = 0; k < length; k += Unit::kWeights, unit += Unit::kRows * kPanel) {
        for (int row = 0; row < Unit::kRows; ++row) fetch_ahead(unit + row * kPanel, 0);
        TENON_UNROLL
        for (int index = 0; index < Unit::kQuads; ++index) {
          const Words quad = Unit::quad(unit, index);
          TENON_UNROLL
          for (int byte = 0; byte < 4; ++byte) {
            store(to + (k + 4 * index + byte) * kPanel + at, scale.weights(quad, byte));
          }
        }
      }
    }
    to += length * kPanel;
  }
}

}  // namespace tenon::cpu
