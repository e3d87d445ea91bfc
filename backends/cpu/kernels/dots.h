// The instructions that products are made of. Each `add` adds to every lane of a sum the products
// of the elements in that lane's word of a and of b. Those that extend an instruction set are in
// assembly, so that the rest of its library runs without them. They take their sum by value: g++
// keeps a whole tile in memory if assembly names one of its elements.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

using Shorts [[gnu::vector_size(sizeof(Packet))]] = int16_t;
using Bytes [[gnu::vector_size(sizeof(Packet))]] = int8_t;

// Each two products of 16-bit integers, summed.
TENON_INLINE Words dot_shorts(Shorts a, Shorts b) {
#if defined(__AVX512F__)
  return Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__aarch64__)
  const auto x = int16x8_t(a), y = int16x8_t(b);
  return Words(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
  return Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#endif
}

// Or g++ gathers the products first, and runs out of registers.
TENON_INLINE Words add_at_once(Words sum, Words term) {
  sum += term;
#if defined(__aarch64__)
  asm("" : "+w"(sum));
#else
  asm("" : "+v"(sum));
#endif
  return sum;
}

struct WholeWords {
  // The words of a that go with one of b, and the part of b for each.
  static constexpr int kParts = 1;
  TENON_INLINE static Words part(Words b, int) { return b; }
  static constexpr int kRows = kTileRows;
};

struct FloatDot : WholeWords {
  using Sum = Packet;
  TENON_INLINE static Packet add(Packet sum, Words a, Words b) {
    return pmadd(Packet(a), Packet(b), sum);
  }
};

// 16-bit integers by signed bytes. The instruction that multiplies bytes without VNNI saturates its
// sums, so they are widened. To that end a word of b has its bytes in the order 0, 2, 1, 3.
struct WideningDot {
  using Sum = Words;
  static constexpr int kParts = 2, kRows = kLanes == 16 ? kTileRows : 5;
  TENON_INLINE static Words part(Words b, int which) {
    return Words(which == 0 ? Shorts(b) << 8 >> 8 : Shorts(b) >> 8);
  }
  TENON_INLINE static Words add(Words sum, Words a, Words b) {
    return add_at_once(sum, dot_shorts(Shorts(a), Shorts(b)));
  }
};

#if defined(__AVX2__)
// Unsigned by signed bytes.
struct VnniDot : WholeWords {
  using Sum = Words;
  TENON_INLINE static Words add(Words sum, Words a, Words b) {
#if defined(__AVX512F__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    return sum;
  }
};

// The same without VNNI, where no two products sum to more than 16 bits.
struct SaturatingDot {
  TENON_INLINE static Words add(Words sum, Words a, Words b) {
#if defined(__AVX512F__)
    const auto pairs = Shorts(_mm512_maddubs_epi16(__m512i(a), __m512i(b)));
#else
    const auto pairs = Shorts(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
#endif
    return add_at_once(sum, dot_shorts(pairs, Shorts{} + 1));
  }
};
#endif

#if defined(__AVX512F__)
struct Bfloat16Dot : WholeWords {
  using Sum = Packet;
  TENON_INLINE static Packet add(Packet sum, Words a, Words b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};
#endif

#if defined(__aarch64__)
// The assembler takes these only once it has been told of them.
#define TENON_ARM_DOT(instruction, lanes)                                                 \
  asm(".arch armv8.2-a+dotprod+i8mm+bf16\n" instruction " %0.4s, %1." lanes ", %2." lanes \
      : "+w"(sum)                                                                         \
      : "w"(a), "w"(b))

// Bytes below 128 by signed bytes.
struct SignedDot {
  TENON_INLINE static Words add(Words sum, Words a, Words b) {
    TENON_ARM_DOT("sdot", "16b");
    return sum;
  }
};

// Unsigned by signed bytes, where the two must agree in sign. The rows of a tile share the last
// term.
struct CentredDot : WholeWords {
  using Sum = Words;
  TENON_INLINE static Words add(Words sum, Words a, Words b) {
    const auto middle = Words(UnsignedWords{} + 0x80808080);
    return SignedDot::add(sum, a ^ middle, b) - SignedDot::add(Words{}, middle, b);
  }
};

// The same in one instruction.
struct MixedDot : WholeWords {
  using Sum = Words;
  TENON_INLINE static Words add(Words sum, Words a, Words b) {
    TENON_ARM_DOT("usdot", "16b");
    return sum;
  }
};

struct Bfloat16Dot : WholeWords {
  using Sum = Packet;
  TENON_INLINE static Packet add(Packet sum, Words a, Words b) {
    TENON_ARM_DOT("bfdot", "8h");
    return sum;
  }
};
#endif

}  // namespace tenon::cpu
