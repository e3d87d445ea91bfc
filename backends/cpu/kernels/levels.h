// Products in which both operands are blocks of small integers, each block with its own scale.
#pragma once

#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/finish.h"
#include "backends/cpu/kernels/level_panels.h"

namespace tenon::cpu {

#if defined(__AVX2__) || defined(__aarch64__)

// Levels of 8 bits would saturate the products of SaturatingDot, so their signs go to the left
// operand, which leaves magnitudes of at most 128.
struct SignedLevels {
#if defined(__AVX2__)
  TENON_INLINE static Words add(Words sum, Words levels, Words left) {
    const auto centred = Bytes(UnsignedWords(levels) ^ 0x80808080);
    const Bytes signed_left = centred < 0 ? -Bytes(left) : Bytes(left);
    return SaturatingDot::add(sum, Words(centred < 0 ? -centred : centred), Words(signed_left));
  }
#endif
};

// A count of 32 gives zero. As a shift of scalars, g++ would move each through a general register.
TENON_INLINE Words shifted_left(Words x, Words counts) {
#if defined(__AVX512F__)
  return Words(_mm512_sllv_epi32(__m512i(x), __m512i(counts)));
#elif defined(__aarch64__)
  return Words(vshlq_s32(int32x4_t(x), int32x4_t(counts)));
#else
  return Words(_mm256_sllv_epi32(__m256i(x), __m256i(counts)));
#endif
}

// A few rows by a panel. A block's sums are in registers, and the totals over the blocks in memory.
template <class Dot, int kBits, int kRows>
class LevelTile {
 public:
  [[gnu::flatten, gnu::noinline]] static void multiply(const PanelProduct& job, int64_t row,
                                                       float* totals) {
    const NarrowFormat format = *job.narrow;
    const int64_t a_pitch = job.a_pitch, depth = job.depth;
    const int64_t length = Unit::kRows > 1 ? Unit::kWeights : format.block;
    const char* a = job.a + row * a_pitch;
    // Without zeros, the sums start with what takes the middle level off each weight.
    const Words middle_shifts = Words{} + (kIsCentred || format.has_zeros ? 32 : kBits - 1);
    for_each([&](int i, int v) { store(totals + i * kPanel + v * kLanes, splat(0)); });

    for (LevelBlock<kBits> block(format, job.b); block.start() < depth; block.advance()) {
      const char* const headers = a;
      a += sizeof(LevelsHeader);
      block.fetch_header_ahead();
      Sums sums;
      for_each([&](int i, int v) {
        const char* const header = headers + i * a_pitch;
        sums[i][v] =
            shifted_left(splat_word(header + offsetof(LevelsHeader, negated_sum)), middle_shifts);
      });
      const float* unit = block.words();
      for (int64_t k = 0; k < length; k += Unit::kWeights, unit += Unit::kRows * kPanel) {
        add_unit(sums, unit, a + k, a_pitch);
      }
      a += length;
      add_scaled(sums, format, block, headers, a_pitch, totals);
    }
  }

 private:
  using Unit = LevelUnit<kBits>;
  using Sums = Words[kRows][kPanelVectors];
  static constexpr bool kIsCentred = std::is_same_v<Dot, SignedLevels>;

  template <class Visit>
  TENON_INLINE static void for_each(Visit visit) {
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) visit(i, v);
    }
  }

  TENON_INLINE static void add_unit(Sums& sums, const float* unit, const char* a, int64_t a_pitch) {
    TENON_UNROLL
    for (int index = 0; index < Unit::kQuads; ++index) {
      Words levels[kPanelVectors];
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        if (index < Unit::kRows) fetch_ahead(unit + index * kPanel, v);
        levels[v] = Unit::quad(unit + v * kLanes, index);
      }
      for_each([&](int i, int v) {
        sums[i][v] = Dot::add(sums[i][v], levels[v], splat_word(a + i * a_pitch + 4 * index));
      });
    }
  }

  TENON_INLINE static void add_scaled(const Sums& sums, const NarrowFormat& format,
                                      const LevelBlock<kBits>& block, const char* headers,
                                      int64_t a_pitch, float* totals) {
    const auto left = [&](int i, size_t field) {
      return Packet(splat_word(headers + i * a_pitch + field));
    };
    const auto total = [&](int i, int v) { return totals + i * kPanel + v * kLanes; };
    Packet scales[kPanelVectors];
    block.load_header(0, 0, scales);
    const auto scaled = [&](int i, int v) {
      const Packet sum = to_floats(sums[i][v]) * left(i, offsetof(LevelsHeader, scale));
      return pmadd(sum, scales[v], load(total(i, v)));
    };
    if (!format.has_zeros) return for_each([&](int i, int v) { store(total(i, v), scaled(i, v)); });

    Packet minimums[kPanelVectors];
    block.load_header(1, 0, minimums);
    if (format.scale_bytes == 4) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        minimums[v] = ((kIsCentred ? 128.f : 0.f) - minimums[v]) * scales[v];
      }
    }
    for_each([&](int i, int v) {
      store(total(i, v), pmadd(left(i, offsetof(LevelsHeader, total)), minimums[v], scaled(i, v)));
    });
  }
};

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

template <class Dot, int kBits>
void multiply_levels_of(const PanelProduct& job) {
  constexpr int64_t kBand = 12;  // Whole tiles of products, and of finish_sums.
  for (int64_t first = 0; first < job.rows; first += kBand) {
    alignas(64) float totals[kBand][kPanel];
    const int64_t rows = lesser(kBand, job.rows - first);
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4) LevelTile<Dot, kBits, 4>::multiply(job, first + i, totals[i]);
    for (; i + 2 <= rows; i += 2) LevelTile<Dot, kBits, 2>::multiply(job, first + i, totals[i]);
    if (i < rows) LevelTile<Dot, kBits, 1>::multiply(job, first + i, totals[i]);
    for (i = 0; i < rows; ++i) {
      const char* const end = job.a + (first + i + 1) * job.a_pitch;
      const auto& outliers = *reinterpret_cast<const Outliers*>(end - sizeof(Outliers));
      if (outliers.count > 0) add_outliers<kBits>(job, outliers, totals[i]);
    }
    finish_sums(*job.finish, totals[0], kPanel, job.row + first, job.column, rows, job.columns);
  }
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
