// The widest vector of the instruction set being compiled for, and what Eigen lacks for it.
#pragma once

#define EIGEN_NO_IO
#define EIGEN_USE_AVX512_GEMM_KERNELS 0
#if defined(__aarch64__)
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#include <Eigen/Core>
#include <cstring>
#include <unsupported/Eigen/SpecialFunctions>

#include "backends/cpu/kernels/kernels.h"

#define TENON_INLINE [[gnu::always_inline]] inline
#define TENON_UNROLL _Pragma("GCC unroll 16")

namespace tenon::cpu {

namespace packets = Eigen::internal;
using packets::pmadd;

using Packet = packets::packet_traits<float>::type;
using Words [[gnu::vector_size(sizeof(Packet))]] = int32_t;
using UnsignedWords [[gnu::vector_size(sizeof(Packet))]] = uint32_t;

inline constexpr int kLanes = sizeof(Packet) / sizeof(float);
// A tile of 6 rows by this many vectors takes three quarters of the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kPanelVectors = 4;
#else
inline constexpr int kPanelVectors = 2;
#endif
inline constexpr int kPanel = kPanelVectors * kLanes;
inline constexpr int kTileRows = 6;
inline constexpr int kCacheLine = 64;

TENON_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

// The lanes of vector `v` that lie among `count` elements.
TENON_INLINE int64_t lanes_within(int64_t count, int v) {
  return lesser(kLanes, count - lesser(count, v * kLanes));
}

TENON_INLINE Packet splat(float x) { return packets::pset1<Packet>(x); }
TENON_INLINE Packet load(const float* from) { return packets::ploadu<Packet>(from); }
TENON_INLINE void store(float* to, Packet x) { packets::pstoreu(to, x); }
TENON_INLINE Words load_words(const void* from) {
  return Words(load(static_cast<const float*>(from)));
}
TENON_INLINE Words splat_word(const char* from) {
  int32_t word;
  std::memcpy(&word, from, sizeof word);
  return Words{} + word;
}
TENON_INLINE Packet to_floats(Words x) { return __builtin_convertvector(x, Packet); }

// These keep a NaN that is in x, but not one in the bound.
#if defined(__aarch64__)
TENON_INLINE Packet at_least(Packet x, Packet bound) { return x < bound ? bound : x; }
TENON_INLINE Packet at_most(Packet x, Packet bound) { return bound < x ? bound : x; }
#else
TENON_INLINE Packet at_least(Packet x, Packet bound) { return packets::pmax(x, bound); }
TENON_INLINE Packet at_most(Packet x, Packet bound) { return packets::pmin(x, bound); }
#endif

TENON_INLINE Packet maximum(Packet a, Packet b) { return b != b ? b : at_least(a, b); }
TENON_INLINE Packet minimum(Packet a, Packet b) { return b != b ? b : at_most(a, b); }

// Lane i is x[places[i]]. Only the low bits of a place count.
TENON_INLINE Packet permute(Packet x, Words places) {
#if defined(__AVX512F__)
  return _mm512_permutexvar_ps(__m512i(places), x);
#elif defined(__AVX2__)
  return _mm256_permutevar8x32_ps(x, __m256i(places));
#elif defined(__aarch64__)
  const Words bytes = (places & 3) * 0x04040404 + 0x03020100;
  return Packet(vqtbl1q_u8(uint8x16_t(x), uint8x16_t(bytes)));
#else
  places &= kLanes - 1;
  return Packet{x[places[0]], x[places[1]], x[places[2]], x[places[3]]};
#endif
}

// Bit i is the sign of lane i.
TENON_INLINE unsigned sign_bits(Words x) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(__m512i(x));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Packet(x));
#elif defined(__aarch64__)
  return vaddvq_s32(int32x4_t((x >> 31) & Words{1, 2, 4, 8}));
#else
  return _mm_movemask_ps(Packet(x));
#endif
}

// All ones in the first `count` lanes.
TENON_INLINE Words first_lanes(int64_t count) {
  static constexpr int32_t kPositions[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_words(kPositions) < static_cast<int32_t>(count);
}

// The first `count` lanes, from 0 to all. No memory past them is touched, and the rest load as
// zero.
#if defined(__AVX512F__)
TENON_INLINE __mmask16 lane_mask(int64_t count) {
  return static_cast<__mmask16>((1u << count) - 1);
}
TENON_INLINE Packet load(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(lane_mask(count), from);
}
TENON_INLINE void store(float* to, Packet x, int64_t count) {
  _mm512_mask_storeu_ps(to, lane_mask(count), x);
}
#else
TENON_INLINE Packet load(const float* from, int64_t count) {
  if (count == kLanes) return load(from);
#if defined(__AVX2__)
  return _mm256_maskload_ps(from, __m256i(first_lanes(count)));
#else
  return Packet{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}
// AVX2's masked store is microcoded on AMD's processors.
TENON_INLINE void store(float* to, Packet x, int64_t count) {
  if (count == kLanes) return store(to, x);
  TENON_UNROLL
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane >= count) return;
    to[lane] = x[lane];
  }
}
#endif

// Calls `visit(position, lanes)` for each vector of `count` elements. Only the last is partial.
template <class Visit>
TENON_INLINE void for_each_vector(int64_t count, Visit visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(i, kLanes);
  if (i < count) visit(i, count - i);
}

// exp(x) / 2^power, where the power is the integer nearest to x / ln(2).
TENON_INLINE Packet exp_beside_power(Packet x, Packet power) {
  const Packet rest = pmadd(power, splat(2.12194440e-4f), pmadd(power, splat(-0.693359375f), x));
  // A minimax fit on [-ln(2) / 2, ln(2) / 2].
  Packet series = splat(1.38146e-3f);
  TENON_UNROLL
  for (const float term : {8.3687156e-3f, 4.1668388e-2f, 0.16666521f, 0.49999993f, 1.f, 1.f})
    series = pmadd(series, rest, splat(term));
  return series;
}

enum class Subnormals { kKept, kFlushed };

// exp(x) for x <= 0.
template <Subnormals kSubnormals = Subnormals::kKept>
TENON_INLINE Packet exp_of_nonpositive(Packet x) {
  constexpr bool kKeeps = kSubnormals == Subnormals::kKept;
  constexpr float kLeast = kKeeps ? -104 : -87.3f;
  // Leaves a biased exponent in the low bits. One that could be too small is raised by 64.
  const Packet rounder = splat(0x1.8p23f + 127 + (kKeeps ? 64 : 0));
  const Packet clamped = at_least(x, splat(kLeast));
  const Packet shifted = pmadd(clamped, splat(1.44269504f), rounder), power = shifted - rounder;
  const Packet series = exp_beside_power(clamped, power);
  const Packet result = x < splat(kLeast) ? splat(0) : series * Packet(Words(shifted) << 23);
  return kKeeps ? result * 0x1p-64f : result;
}

}  // namespace tenon::cpu
