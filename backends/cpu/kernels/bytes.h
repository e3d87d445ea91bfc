// Exact products of unsigned with signed bytes.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// Each adds to every lane of `sum` the four products of its bytes in a and b, in kParts steps.
struct WideningDot {
  static constexpr int kRows = 5, kParts = 2;
  using Halves [[gnu::vector_size(sizeof(Packet))]] = int16_t;

  TENON_INLINE static Words pairs(Words a, Halves b) {
#if defined(__AVX512F__)
    return Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#else
    return Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#endif
  }

  // The instruction that multiplies bytes directly saturates its sums at 16 bits. So the even bytes
  // and then the odd are widened to that.
  TENON_INLINE static Words part(Words b, int which) {
    return Words(which == 0 ? Halves(b) << 8 >> 8 : Halves(b) >> 8);
  }
  TENON_INLINE static void add(Words& sum, Words a, Words b) {
    sum += pairs(a, Halves(b));
    asm("" : "+v"(sum));  // Or g++ gathers the products first, and runs out of registers.
  }
};

#if defined(__AVX512F__)
// In assembly, so that the rest of the library still runs on AVX-512 without VNNI.
struct VnniDot {
  static constexpr int kRows = kTileRows, kParts = 1;
  TENON_INLINE static Words part(Words b, int) { return b; }
  TENON_INLINE static void add(Words& sum, Words a, Words b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
};
#endif

template <class Dot, int kRows>
[[gnu::flatten]] void multiply_byte_tile(const BytePanelProduct& job, int64_t row,
                                         const char* ahead, int64_t step) {
  Words sums[kRows][kPanelVectors];
  TENON_UNROLL
  for (int i = 0; i < kRows; ++i) {
    TENON_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      sums[i][v] = -(load_words(job.column_sums + v * kLanes) * job.row_zeros[row + i] +
                     load_words(job.column_zeros + v * kLanes) * job.row_sums[row + i]);
    }
  }
  const int64_t words = job.words;
  const int64_t a_pitch = words * Dot::kParts;
  const auto* a = reinterpret_cast<const int32_t*>(job.a) + row * a_pitch;
  const int32_t* b = job.b;
  for (int64_t k = 0; k < words; ++k, b += kPanel, ahead += step) {
    __builtin_prefetch(ahead, 0, 2);
    TENON_UNROLL
    for (int part = 0; part < Dot::kParts; ++part, ++a) {
      Words weights[kPanelVectors];
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v)
        weights[v] = Dot::part(load_words(b + v * kLanes), part);
      TENON_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Words x = Words{} + a[i * a_pitch];
        TENON_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) Dot::add(sums[i][v], x, weights[v]);
      }
    }
  }
  auto* const c = reinterpret_cast<float*>(job.c);
  const int64_t columns = job.columns, pitch = job.c_pitch;
  TENON_UNROLL
  for (int v = 0; v < kPanelVectors; ++v) {
    if (v * kLanes >= columns) return;
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      store(c + (row + i) * pitch + v * kLanes, Packet(sums[i][v]),
            lesser(kLanes, columns - v * kLanes));
    }
  }
}

template <class Dot>
void multiply_bytes_with(const BytePanelProduct& job) {
  // The next panel follows this one, and each tile fetches a share of it.
  const char* ahead = reinterpret_cast<const char*>(job.b + job.words * kPanel);
  const int64_t step = sizeof(int32_t) * kPanel / (job.rows / Dot::kRows + 1) + 1;
  for (int64_t row = 0; row < job.rows; ahead += step * job.words) {
    const int64_t left = job.rows - row, rows = left >= Dot::kRows ? Dot::kRows : lesser(left, 2);
    (rows == 1   ? multiply_byte_tile<Dot, 1>
     : rows == 2 ? multiply_byte_tile<Dot, 2>
                 : multiply_byte_tile<Dot, Dot::kRows>)(job, row, ahead, step);
    row += rows;
  }
}

inline bool widens_bytes() { return kLanes < 16 || !__builtin_cpu_supports("avx512vnni"); }

inline void multiply_bytes(const BytePanelProduct& job) {
#if defined(__AVX512F__)
  if (!widens_bytes()) return multiply_bytes_with<VnniDot>(job);
#endif
  multiply_bytes_with<WideningDot>(job);
}

}  // namespace tenon::cpu
