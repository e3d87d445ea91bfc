// Every element of up to 32 bits travels as a lane of 32, whatever it is in memory. A narrow float
// travels as a float32.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

enum class Float16 : uint16_t {};
enum class Bfloat16 : uint16_t {};

// clang-format off
template <class T> constexpr Element kElementOf = Element::kFloat32;
template <> inline constexpr Element kElementOf<bool> = Element::kBool;
template <> inline constexpr Element kElementOf<int64_t> = Element::kInt64;
template <> inline constexpr Element kElementOf<double> = Element::kFloat64;
template <> inline constexpr Element kElementOf<int8_t> = Element::kInt8;
template <> inline constexpr Element kElementOf<uint8_t> = Element::kUint8;
template <> inline constexpr Element kElementOf<int16_t> = Element::kInt16;
template <> inline constexpr Element kElementOf<int32_t> = Element::kInt32;
template <> inline constexpr Element kElementOf<Float16> = Element::kFloat16;
template <> inline constexpr Element kElementOf<Bfloat16> = Element::kBfloat16;
// clang-format on

// ---- Integers of one or two bytes ----

#if defined(__AVX512F__)
template <class T>
TENON_INLINE Words load_integers(const T* from, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_maskz_loadu_epi8(lane_mask(count), from);
    return Words(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
  } else {
    const __m256i pairs = _mm256_maskz_loadu_epi16(lane_mask(count), from);
    return Words(std::is_signed_v<T> ? _mm512_cvtepi16_epi32(pairs) : _mm512_cvtepu16_epi32(pairs));
  }
}

template <class T>
TENON_INLINE void store_integers(T* to, Words x, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    _mm_mask_storeu_epi8(to, lane_mask(count), _mm512_cvtepi32_epi8(__m512i(x)));
  } else {
    _mm256_mask_storeu_epi16(to, lane_mask(count), _mm512_cvtepi32_epi16(__m512i(x)));
  }
}
#elif defined(__aarch64__)
template <class T>
TENON_INLINE Words load_integers(const T* from, int64_t count) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, count * sizeof(T));
  if constexpr (sizeof(T) == 1) {
    const int16x8_t pairs =
        std::is_signed_v<T> ? vmovl_s8(vcreate_s8(bits)) : int16x8_t(vmovl_u8(vcreate_u8(bits)));
    return Words(vmovl_s16(vget_low_s16(pairs)));
  } else {
    return std::is_signed_v<T> ? Words(vmovl_s16(vcreate_s16(bits)))
                               : Words(vmovl_u16(vcreate_u16(bits)));
  }
}

template <class T>
TENON_INLINE void store_integers(T* to, Words x, int64_t count) {
  const int16x4_t pairs = vmovn_s32(int32x4_t(x));
  const int8x8_t bytes = sizeof(T) == 1 ? vmovn_s16(vcombine_s16(pairs, pairs)) : int8x8_t(pairs);
  std::memcpy(to, &bytes, count * sizeof(T));
}
#else
// The last vector of a row is rare, and a copy of unknown length is long.
[[gnu::noinline]] inline __m128i load_few_bytes(const void* from, int64_t count) {
  __m128i bytes{};
  std::memcpy(&bytes, from, count);
  return bytes;
}
[[gnu::noinline]] inline void store_few_bytes(void* to, __m128i bytes, int64_t count) {
  std::memcpy(to, &bytes, count);
}

template <class T>
TENON_INLINE Words load_integers(const T* from, int64_t count) {
  __m128i bytes{};
  if (count == kLanes) {
    std::memcpy(&bytes, from, kLanes * sizeof(T));
  } else {
    bytes = load_few_bytes(from, count * sizeof(T));
  }
#if defined(__AVX2__)
  if (sizeof(T) == 1) {
    return Words(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
  }
  return Words(std::is_signed_v<T> ? _mm256_cvtepi16_epi32(bytes) : _mm256_cvtepu16_epi32(bytes));
#else
  // Each element is repeated to fill its lane, and then shifted down.
  constexpr int kShift = 32 - 8 * sizeof(T);
  if (sizeof(T) == 1) bytes = _mm_unpacklo_epi8(bytes, bytes);
  bytes = _mm_unpacklo_epi16(bytes, bytes);
  return std::is_signed_v<T> ? Words(bytes) >> kShift : Words(UnsignedWords(bytes) >> kShift);
#endif
}

template <class T>
TENON_INLINE void store_integers(T* to, Words x, int64_t count) {
  // With their signs extended, the lanes pass unchanged through a saturating pack.
  constexpr int kShift = 32 - 8 * sizeof(T);
  x = Words(UnsignedWords(x) << kShift) >> kShift;
#if defined(__AVX2__)
  __m128i bytes =
      _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
#else
  __m128i bytes = _mm_packs_epi32(__m128i(x), __m128i(x));
#endif
  if (sizeof(T) == 1) bytes = _mm_packs_epi16(bytes, bytes);
  if (count != kLanes) return store_few_bytes(to, bytes, count * sizeof(T));
  std::memcpy(to, &bytes, kLanes * sizeof(T));
}
#endif

// ---- Narrow floats ----

// In the upper half of each lane; the lower half is not defined.
TENON_INLINE UnsignedWords rounded_to_bfloat16(Packet x) {
  const auto bits = UnsignedWords(x);
  return x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
}

TENON_INLINE Packet load_float16(const uint16_t* from, int64_t count) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(lane_mask(count), from));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(count == kLanes ? _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))
                                         : load_few_bytes(from, 2 * count));
#elif defined(__aarch64__)
  uint64_t bits = 0;
  std::memcpy(&bits, from, 2 * count);
  return vcvt_f32_f16(vcreate_f16(bits));
#else
  const Words bits = load_integers(from, count), magnitude = (bits & 0x7fff) << 13;
  const Words finite = Words(Packet(magnitude) * 0x1p112f);
  return Packet((magnitude >= 0x7c00 << 13 ? magnitude | 0x7f800000 : finite) |
                Words(UnsignedWords(bits & 0x8000) << 16));
#endif
}

TENON_INLINE void store_float16(uint16_t* to, Packet x, int64_t count) {
#if defined(__AVX512F__)
  _mm256_mask_storeu_epi16(to, lane_mask(count), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  const __m128i halves = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
  if (count != kLanes) return store_few_bytes(to, halves, 2 * count);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), halves);
#elif defined(__aarch64__)
  const float16x4_t halves = vcvt_f16_f32(x);
  std::memcpy(to, &halves, 2 * count);
#else
  Words bits;
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Eigen::half(x[lane]).x;
  store_integers(to, bits, count);
#endif
}

// ---- Any of them ----

template <class T>
TENON_INLINE Packet load_lanes(const T* from, int64_t count) {
  const auto* const halves = reinterpret_cast<const uint16_t*>(from);
  if constexpr (sizeof(T) == 4) {
    return load(reinterpret_cast<const float*>(from), count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return load_float16(halves, count);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return Packet(UnsignedWords(load_integers(halves, count)) << 16);
  } else {
    return Packet(load_integers(from, count));
  }
}

template <class T>
TENON_INLINE void store_lanes(T* to, Packet x, int64_t count) {
  auto* const halves = reinterpret_cast<uint16_t*>(to);
  if constexpr (sizeof(T) == 4) {
    store(reinterpret_cast<float*>(to), x, count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    store_float16(halves, x, count);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    store_integers(halves, Words(rounded_to_bfloat16(x) >> 16), count);
  } else {
    store_integers(to, Words(x), count);
  }
}

// The numbers that the elements stand for.
template <class T>
TENON_INLINE Packet load_floats(const char* from, int64_t count) {
  const Packet lanes = load_lanes(reinterpret_cast<const T*>(from), count);
  return std::is_integral_v<T> ? to_floats(Words(lanes)) : lanes;
}

}  // namespace tenon::cpu
