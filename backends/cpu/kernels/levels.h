// Products in which both operands are blocks of small integers, each block with its own scale.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/narrow.h"

namespace tenon::cpu {

// `part(at)` is a vector of the block. One that holds NaN or infinity gets a scale that is not
// finite, which spoils its sums.
template <class Part>
TENON_INLINE void quantise_block(int64_t block, Part part, char* to) {
  // Magnitudes order as their bits do, with NaN above all.
  Words largest = {};
  for (int64_t at = 0; at < block; at += kLanes) {
    const Words bits = Words(part(at)) & 0x7fffffff;
    largest = largest < bits ? bits : largest;
  }
  const auto most = Packet(largest);
  const float greatest = packets::predux_max(at_least(most, splat(1e-35f)));
  const float scale = packets::predux_any(Packet(most != most)) ? NAN : greatest * (1.f / 127);
  const Packet factor = splat(127 / greatest);
  Packet sums = splat(0);
  for (int64_t at = 0; at < block; at += kLanes) {
    const Packet levels = lanewise::round(part(at) * factor);
    sums += levels;
    store_integers(reinterpret_cast<int8_t*>(to + sizeof(LevelsHeader)) + at,
                   __builtin_convertvector(levels, Words), lesser(kLanes, block - at));
  }
  const LevelsHeader header{.scale = scale,
                            .sum = _mm_cvtss_si32(_mm_set_ss(packets::predux(sums)))};
  std::memcpy(to, &header, sizeof header);
}

[[gnu::flatten]] inline void quantise(const float* x, int64_t count, int64_t block, char* to) {
  for (; count > 0; count -= block, x += block, to += sizeof(LevelsHeader) + block) {
    if (block % kLanes == 0 && count >= block) {
      quantise_block(
          block, [&](int64_t at) { return load(x + at); }, to);
      continue;
    }
    const int64_t given = lesser(block, count);
    quantise_block(
        block, [&](int64_t at) { return load(x + at, lesser(kLanes, given - lesser(given, at))); },
        to);
  }
}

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
[[gnu::flatten]] void multiply_level_tile(const PanelProduct& job, int64_t row, int at,
                                          float* spilled) {
  constexpr int kPerWord = 32 / kBits, kMiddle = 1 << (kBits - 1);
  constexpr bool kIsCentred = std::is_same_v<Dot, SignedLevels>;
  const int64_t block = job.narrow->block, a_pitch = job.a_pitch;
  const bool has_zeros = job.narrow->has_zeros;
  const char* a = job.a + row * a_pitch;
  const float* b = job.b + at;
  Packet totals[kRows][kVectors] = {};
  const auto for_each = [](auto visit) {
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(i, v);
    }
  };
  for (int64_t start = 0; start < job.depth; start += block) {
    const char* const headers = a;
    const float* const scales = b;
    const auto left_sum = [&](int i) {
      return splat_word(headers + i * a_pitch + offsetof(LevelsHeader, sum));
    };
    for (int v = 0; v < kVectors; ++v) fetch_ahead(b, v);
    for (int v = 0; has_zeros && v < kVectors; ++v) fetch_ahead(b + kPanel, v);
    a += sizeof(LevelsHeader);
    b += has_zeros ? 2 * kPanel : kPanel;

    Words sums[kRows][kVectors];
    for_each([&](int i, int v) {
      sums[i][v] = kIsCentred || has_zeros ? Words{} : Words{} - (left_sum(i) << (kBits - 1));
    });
    for (int64_t k = 0; k < block; k += kPerWord, a += kPerWord, b += kPanel) {
      TENON_UNROLL
      for (int half = 0; half < kPerWord / 4; ++half) {
        Words levels[kVectors];
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if (half == 0) fetch_ahead(b, v);
          const Words words = load_words(b + v * kLanes);
          levels[v] = kBits == 8 ? words : words >> 4 * half & 0x0f0f0f0f;
        }
        for_each([&](int i, int v) {
          add_levels<Dot>(sums[i][v], levels[v], splat_word(a + i * a_pitch + 4 * half));
        });
      }
    }

    const auto accumulate = [&](int i, int v, Packet sum) {
      const auto left_scale = Packet(splat_word(headers + i * a_pitch));
      totals[i][v] = pmadd(sum * left_scale, load(scales + v * kLanes), totals[i][v]);
    };
    if (has_zeros) {
      for_each([&](int i, int v) {
        const Packet zero = load(scales + kPanel + v * kLanes) - (kIsCentred ? kMiddle : 0.f);
        accumulate(i, v, packets::pnmadd(zero, to_floats(left_sum(i)), to_floats(sums[i][v])));
      });
    } else {
      for_each([&](int i, int v) { accumulate(i, v, to_floats(sums[i][v])); });
    }
  }
  for_each([&](int i, int v) { store(spilled + i * kPanel + at + v * kLanes, totals[i][v]); });
}

// A tile keeps sums and totals, so it is half as wide as others, unless it has a single row.
template <class Dot, int kBits, int kRows>
void multiply_level_rows(const PanelProduct& job, int64_t row) {
  constexpr int kVectors = kRows == 1 ? kPanelVectors : 2;
  alignas(64) float spilled[kRows * kPanel];
  for (int at = 0; at < job.columns; at += kVectors * kLanes) {
    multiply_level_tile<Dot, kBits, kRows, kVectors>(job, row, at, spilled);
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

// The job has a `finish`.
template <class DotOfNibbles, class DotOfBytes>
void multiply_levels(const PanelProduct& job) {
  if (job.narrow->bits == 4) return multiply_levels_of<DotOfNibbles, 4>(job);
  multiply_levels_of<DotOfBytes, 8>(job);
}

#endif

}  // namespace tenon::cpu
