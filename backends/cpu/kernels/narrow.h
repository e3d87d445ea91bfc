// Products of float32 with weights that are stored in 16 bits or fewer.
#pragma once

#include "backends/cpu/kernels/finish.h"
#include "backends/cpu/kernels/level_panels.h"

namespace tenon::cpu {

// Each kind of weights unpacks a row of words: `kPerWord` weights of each column, before any scale.
template <class T>
struct HalfWeights {
  static constexpr int kPerWord = 2, kHeader = 0;
  static constexpr bool kHasScales = false;

  TENON_INLINE static Packet unpack(const float* words, int at, int position, const float*) {
    return load_lanes(reinterpret_cast<const T*>(words) + position * kPanel + at, kLanes);
  }
};

template <int kBits, bool kHasZeros>
struct LevelWeights {
  static constexpr int kPerWord = 32 / kBits, kHeader = (1 + kHasZeros) * kPanel;
  static constexpr bool kHasScales = true;

  TENON_INLINE static Packet unpack(const float* words, int at, int position, const float* zeros) {
    const int above = 32 - kBits - position % 4 * 8 - position / 4 * 4;
    const auto levels = UnsignedWords(load_words(words + at));
    if (kHasZeros) return to_floats(Words(levels << above >> (32 - kBits))) - load(zeros + at);
    // Flipping a level's top bit takes the middle level off it.
    const UnsignedWords flipped = levels ^ (kBits == 4 ? 0x88888888 : 0x80808080);
    return to_floats(Words(flipped << above) >> (32 - kBits));
  }
};

template <class Visit>
TENON_INLINE void with_format(const NarrowFormat& format, Visit visit) {
  if (format.element == Element::kFloat16) return visit(HalfWeights<Float16>());
  if (format.element == Element::kBfloat16) return visit(HalfWeights<Bfloat16>());
  if (format.bits == 8) {
    return format.has_zeros ? visit(LevelWeights<8, true>()) : visit(LevelWeights<8, false>());
  }
  return format.has_zeros ? visit(LevelWeights<4, true>()) : visit(LevelWeights<4, false>());
}

// Weights without scales are one block.
template <class Weights>
TENON_INLINE int64_t block_of(const NarrowFormat& format, int64_t depth) {
  return Weights::kHasScales ? format.block : depth;
}

template <class T>
void widen_halves(const T* from, int64_t count, float* to) {
  for (int64_t at = 0; at < count * kPanel; at += kPanel) {
    TENON_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      if (v % 2 == 0) fetch_ahead(reinterpret_cast<const float*>(from + at), v / 2);
      store(to + at + v * kLanes, load_lanes(from + at + v * kLanes, kLanes));
    }
  }
}

inline void widen(const NarrowFormat& format, const void* panel, int64_t first, int64_t count,
                  float* to) {
  if (format.element == Element::kFloat16) {
    widen_halves(static_cast<const Float16*>(panel) + first * kPanel, count, to);
  } else if (format.element == Element::kBfloat16) {
    widen_halves(static_cast<const Bfloat16*>(panel) + first * kPanel, count, to);
  } else {
    with_bits(format, [&](auto bits) { widen_levels<bits()>(format, panel, first, count, to); });
  }
}

template <class Weights, int kRows>
[[gnu::flatten]] void multiply_narrow_tile(const PanelProduct& job, int64_t row) {
  // A single row splits its sums in two, so that none waits for the last result.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  Packet totals[kRows][kPanelVectors] = {};
  const float *b = job.b,
              *a = reinterpret_cast<const float*>(job.a + row * job.a_pitch + job.a_offset);
  const int64_t a_pitch = job.a_pitch / 4, block = block_of<Weights>(*job.narrow, job.depth);
  for (int64_t start = 0; start < job.depth; start += block) {
    const float *const scales = b, *const zeros = b + kPanel;
    for (int v = 0; v < Weights::kHeader / kLanes; ++v) fetch_ahead(b, v);
    b += Weights::kHeader;
    Packet sums[kChains][kRows][kPanelVectors] = {};
    for (int64_t k = 0; k < block; k += Weights::kPerWord, a += Weights::kPerWord, b += kPanel) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        fetch_ahead(b, v);
        TENON_UNROLL
        for (int position = 0; position < Weights::kPerWord; ++position) {
          const Packet weights = Weights::unpack(b, v * kLanes, position, zeros);
          TENON_UNROLL
          for (int i = 0; i < kRows; ++i) {
            Packet& sum = sums[position % kChains][i][v];
            sum = pmadd(splat(a[i * a_pitch + position]), weights, sum);
          }
        }
      }
    }
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const Packet sum = kChains == 1 ? sums[0][i][v] : sums[0][i][v] + sums[kChains - 1][i][v];
        totals[i][v] =
            pmadd(sum, Weights::kHasScales ? load(scales + v * kLanes) : splat(1), totals[i][v]);
      }
    }
  }
  alignas(64) float spilled[kRows * kPanel];
  std::memcpy(spilled, totals, sizeof totals);
  finish_sums(*job.finish, spilled, kPanel, job.row + row, job.column, kRows, job.columns);
}

// The rows of a are padded to whole blocks and words, and the job has a `finish`.
inline void multiply_narrow(const PanelProduct& job) {
  with_format(*job.narrow, [&]<class Weights>(Weights) {
    int64_t row = 0;
    for (; row + 2 <= job.rows; row += 2) multiply_narrow_tile<Weights, 2>(job, row);
    if (row < job.rows) multiply_narrow_tile<Weights, 1>(job, row);
  });
}

}  // namespace tenon::cpu
