// Products in which both operands are blocks of small integers, each block with its own scale.
#pragma once

#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/finish.h"
#include "backends/cpu/kernels/level_panels.h"

namespace tenon::cpu {

#if defined(__AVX2__)

// Levels of 8 bits would saturate the products of SaturatingDot, so their signs go to the left
// operand, which leaves magnitudes of at most 128.
struct SignedLevels {};

template <class Dot>
TENON_INLINE void add_levels(Words& sum, Words levels, Words left) {
  if constexpr (std::is_same_v<Dot, SignedLevels>) {
    const auto centred = Bytes(UnsignedWords(levels) ^ 0x80808080);
    const Bytes signed_left = centred < 0 ? -Bytes(left) : Bytes(left);
    sum = SaturatingDot::add(sum, Words(centred < 0 ? -centred : centred), Words(signed_left));
  } else {
    sum = Dot::add(sum, levels, left);
  }
}

// For `kVectors` of the panel's vectors, from the column `at`.
template <class Dot, int kBits, int kRows, int kVectors>
[[gnu::flatten, gnu::noinline]] void multiply_level_tile(const PanelProduct& job, int64_t row,
                                                         int at, float* spilled) {
  using Unit = LevelUnit<kBits>;
  constexpr bool kIsCentred = std::is_same_v<Dot, SignedLevels>;
  const NarrowFormat format = *job.narrow;
  const int64_t a_pitch = job.a_pitch, depth = job.depth;
  const char* a = job.a + row * a_pitch;
  Packet totals[kRows][kVectors] = {};
  const auto for_each = [](auto visit) {
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(i, v);
    }
  };
  for (LevelBlock<kBits> block(format, job.b); block.start() < depth; block.advance()) {
    const char* const headers = a;
    const auto left = [&](int i, size_t field) {
      return splat_word(headers + i * a_pitch + field);
    };
    if (at == 0) block.fetch_header_ahead();
    a += sizeof(LevelsHeader);

    // Without zeros, the sums start with what takes the middle level off each weight.
    const int32_t is_shifted = kIsCentred || format.has_zeros ? 0 : -1;
    Words sums[kRows][kVectors];
    for_each([&](int i, int v) {
      sums[i][v] = (left(i, offsetof(LevelsHeader, negated_sum)) & is_shifted) << (kBits - 1);
    });
    const float* unit = block.words() + at;
    const char* const end = a + format.block;
    do {
      TENON_UNROLL
      for (int index = 0; index < Unit::kQuads; ++index) {
        Words levels[kVectors];
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if (index < Unit::kRows) fetch_ahead(unit + index * kPanel, v);
          levels[v] = Unit::quad(unit + v * kLanes, index);
        }
        for_each([&](int i, int v) {
          add_levels<Dot>(sums[i][v], levels[v], splat_word(a + i * a_pitch + 4 * index));
        });
      }
      a += Unit::kWeights;
      unit += Unit::kRows * kPanel;
    } while (a < end);

    Packet scales[kVectors];
    block.load_header(0, at, scales);
    for_each([&](int i, int v) {
      const Packet sum = to_floats(sums[i][v]) * Packet(left(i, offsetof(LevelsHeader, scale)));
      totals[i][v] = pmadd(sum, scales[v], totals[i][v]);
    });
    if (!format.has_zeros) continue;
    Packet minimums[kVectors];
    block.load_header(1, at, minimums);
    if (format.scale_bytes == 4) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v)
        minimums[v] = ((kIsCentred ? 128.f : 0.f) - minimums[v]) * scales[v];
    }
    for_each([&](int i, int v) {
      totals[i][v] =
          pmadd(Packet(left(i, offsetof(LevelsHeader, total))), minimums[v], totals[i][v]);
    });
  }
  for_each([&](int i, int v) { store(spilled + i * kPanel + at + v * kLanes, totals[i][v]); });
}

// Adds each outlier of a row, times its row of the panel.
template <int kBits>
[[gnu::flatten, gnu::noinline]] void add_outliers(const PanelProduct& job, const Outliers& outliers,
                                                  float* sums) {
  using Unit = LevelUnit<kBits>;
  for (int i = 0; i < outliers.count; ++i) {
    const LevelBlock<kBits> block(*job.narrow, job.b, outliers.elements[i].position);
    const auto k = static_cast<uint32_t>(outliers.elements[i].position - block.start());
    const float* const unit = block.words() + k / Unit::kWeights * Unit::kRows * kPanel;
    for (int at = 0; at < kPanel; at += kLanes) {
      const Words quad = Unit::quad(unit + at, k % Unit::kWeights / 4);
      const Packet weights = block.scale(at).weights(quad, k % 4);
      store(sums + at, pmadd(splat(outliers.elements[i].value), weights, load(sums + at)));
    }
  }
}

// A tile keeps sums and totals, so it is half as wide as others, unless it has few rows.
template <class Dot, int kBits, int kRows>
void multiply_level_rows(const PanelProduct& job, int64_t row) {
  constexpr int kVectors = kRows <= 2 ? kPanelVectors : 2;
  alignas(64) float spilled[kRows * kPanel];
  for (int at = 0; at < kPanel; at += kVectors * kLanes) {
    multiply_level_tile<Dot, kBits, kRows, kVectors>(job, row, at, spilled);
  }
  for (int i = 0; i < kRows; ++i) {
    const char* const end = job.a + (row + i + 1) * job.a_pitch;
    const auto& outliers = *reinterpret_cast<const Outliers*>(end - sizeof(Outliers));
    if (outliers.count > 0) add_outliers<kBits>(job, outliers, spilled + i * kPanel);
  }
  finish_sums(*job.finish, spilled, kPanel, job.row + row, job.column, kRows, job.columns);
}

template <class Dot, int kBits>
void multiply_levels_of(const PanelProduct& job) {
  constexpr int kTallest = kLanes == 16 ? 6 : 4;
  int64_t row = 0;
  for (; row + kTallest <= job.rows; row += kTallest) {
    multiply_level_rows<Dot, kBits, kTallest>(job, row);
  }
  for (; row + 2 <= job.rows; row += 2) multiply_level_rows<Dot, kBits, 2>(job, row);
  if (row < job.rows) multiply_level_rows<Dot, kBits, 1>(job, row);
}

// The job has a `finish`, and its rows of a have no gaps.
template <class DotOfFewBits, class DotOfBytes>
void multiply_levels(const PanelProduct& job) {
  with_bits(*job.narrow, [&](auto bits) {
    multiply_levels_of<std::conditional_t<bits() == 8, DotOfBytes, DotOfFewBits>, bits()>(job);
  });
}

#endif

}  // namespace tenon::cpu
