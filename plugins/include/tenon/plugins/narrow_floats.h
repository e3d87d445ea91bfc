// The floating-point types narrower than float, one value at a time.
//
//   Float16 half(0.1);            // Rounds to nearest, ties to even.
//   float wide = half;            // Exact.
//   Float8E4M3FN::saturate(1e9);  // 448, where plain conversion gives NaN.
//
// Each type is only its bits, so a tensor's data can be read as an array of them. Types of under
// eight bits take the low bits of a byte.
#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tenon::plugins {

// What a format does with its last bit patterns, and so with a value too large for it.
enum class Specials {
  kIeee,          // The top exponent holds infinities and NaNs. Overflow gives infinity.
  kNanAllOnes,    // "fn": no infinity, and all ones is NaN. Overflow gives NaN.
  kNanMinusZero,  // "fnuz": no infinity, and NaN takes the place of -0. Overflow gives NaN.
  kNone,          // Every pattern is a number. Overflow saturates, and NaN becomes a zero.
};

template <int kExponentBits, int kMantissaBits, Specials kSpecials,
          int kBias = (1 << (kExponentBits - 1)) - 1>
class NarrowFloat {
 public:
  static constexpr int kBits = 1 + kExponentBits + kMantissaBits;
  using Bits = std::conditional_t<(kBits > 8), uint16_t, uint8_t>;

  NarrowFloat() = default;
  // A float widens to double exactly, so it too is rounded only once.
  constexpr explicit NarrowFloat(double value) : bits_(encode(value, false)) {}
  template <std::integral Integer>
  constexpr explicit NarrowFloat(Integer value) : NarrowFloat(round_to_odd(value)) {}

  // The same rounding, but overflow and infinity give the largest finite value of that sign.
  static constexpr NarrowFloat saturate(double value) { return from_bits(encode(value, true)); }

  static constexpr NarrowFloat from_bits(Bits bits) { return std::bit_cast<NarrowFloat>(bits); }
  constexpr Bits bits() const { return bits_; }

  static constexpr NarrowFloat max() { return from_bits(kLargest); }

  constexpr operator float() const {
    const uint32_t sign = bits_ & kSign ? 0x80000000 : 0;
    const uint32_t magnitude = bits_ & kAllOnes;
    uint32_t wide = 0;
    if (is_nan()) {
      wide = 0x7fc00000;
    } else if (magnitude > kLargest) {
      wide = 0x7f800000;
    } else if (magnitude >> kMantissaBits == 0 && kBias != 127) {
      constexpr float kLeast = std::bit_cast<float>((128 - kBias - kMantissaBits) * (1 << 23));
      wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * kLeast);
    } else {
      wide = (magnitude << (23 - kMantissaBits)) + ((127 - kBias) << 23);
    }
    return std::bit_cast<float>(sign | wide);
  }

  constexpr bool is_nan() const {
    if constexpr (kSpecials == Specials::kIeee) return (bits_ & kAllOnes) > kInfinity;
    if constexpr (kSpecials == Specials::kNanAllOnes) return (bits_ & kAllOnes) == kAllOnes;
    return kSpecials == Specials::kNanMinusZero && bits_ == kSign;
  }

 private:
  static constexpr uint32_t kSign = 1u << (kBits - 1);
  static constexpr uint32_t kAllOnes = kSign - 1;
  static constexpr uint32_t kInfinity = ((1u << kExponentBits) - 1) << kMantissaBits;
  static constexpr uint32_t kLargest = kSpecials == Specials::kIeee         ? kInfinity - 1
                                       : kSpecials == Specials::kNanAllOnes ? kAllOnes - 1
                                                                            : kAllOnes;

  static constexpr uint32_t nan(uint32_t sign) {
    if constexpr (kSpecials == Specials::kIeee) return sign | kInfinity | 1 << (kMantissaBits - 1);
    if constexpr (kSpecials == Specials::kNanAllOnes) return sign | kAllOnes;
    if constexpr (kSpecials == Specials::kNanMinusZero) return kSign;
    return sign ^ kSign;  // The zero that ml_dtypes, and so ONNX's reference, picks.
  }

  static constexpr Bits encode(double value, bool saturating) {
    const uint64_t wide = std::bit_cast<uint64_t>(value);
    const uint32_t sign = wide >> 63 ? kSign : 0;
    if (value != value) return nan(sign);
    const uint64_t magnitude = round_magnitude(wide & ~(uint64_t{1} << 63));
    if (magnitude > kLargest) {
      if (saturating || kSpecials == Specials::kNone) return sign | kLargest;
      return kSpecials == Specials::kIeee ? sign | kInfinity : nan(sign);
    }
    return magnitude == 0 && kSpecials == Specials::kNanMinusZero ? 0 : sign | magnitude;
  }

  // Rounds as if the exponent had no upper limit. A carry out of the mantissa raises the exponent,
  // which is right at the top of the subnormals too.
  static constexpr uint64_t round_magnitude(uint64_t wide) {
    constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
    const int exponent = static_cast<int>(wide >> 52) - 1023 + kBias;
    const int dropped_bits = 52 - kMantissaBits + std::max(1 - exponent, 0);
    if (dropped_bits > 53) return 0;
    const uint64_t significand = kHiddenBit | (wide & (kHiddenBit - 1));
    const uint64_t odd = significand >> dropped_bits & 1;
    const uint64_t under_half = (uint64_t{1} << (dropped_bits - 1)) - 1;
    return (static_cast<uint64_t>(std::max(exponent - 1, 0)) << kMantissaBits) +
           ((significand + under_half + odd) >> dropped_bits);
  }

  // Rounding a large integer to double first could make a tie of it. This keeps a trace of the bits
  // that a double cannot hold.
  template <typename Integer>
  static constexpr double round_to_odd(Integer value) {
    if constexpr (sizeof(Integer) == 8) {
      const bool large = value >> 53 != 0 && value >> 53 != static_cast<Integer>(-1);
      if (large && (value & 0x7ff) != 0) value = (value & ~Integer{0x7ff}) | 0x800;
    }
    return static_cast<double>(value);
  }

  Bits bits_;
};

using Float16 = NarrowFloat<5, 10, Specials::kIeee>;
using BFloat16 = NarrowFloat<8, 7, Specials::kIeee>;
using Float8E3M4 = NarrowFloat<3, 4, Specials::kIeee>;
using Float8E4M3 = NarrowFloat<4, 3, Specials::kIeee>;
using Float8E4M3B11FNUZ = NarrowFloat<4, 3, Specials::kNanMinusZero, 11>;
using Float8E4M3FN = NarrowFloat<4, 3, Specials::kNanAllOnes>;
using Float8E4M3FNUZ = NarrowFloat<4, 3, Specials::kNanMinusZero, 8>;
using Float8E5M2 = NarrowFloat<5, 2, Specials::kIeee>;
using Float8E5M2FNUZ = NarrowFloat<5, 2, Specials::kNanMinusZero, 16>;
using Float6E2M3FN = NarrowFloat<2, 3, Specials::kNone>;
using Float6E3M2FN = NarrowFloat<3, 2, Specials::kNone>;
using Float4E2M1FN = NarrowFloat<2, 1, Specials::kNone>;

// A power of two from 2^-127 to 2^127, or NaN: the scale of a microscaling block. It has no sign,
// no zero and no mantissa to make even, so a tie rounds up.
class Float8E8M0FNU {
 public:
  static constexpr int kBits = 8;
  using Bits = uint8_t;

  Float8E8M0FNU() = default;
  // Zero, a negative value and overflow give NaN.
  constexpr explicit Float8E8M0FNU(double value)
      : bits_(value > 0 ? std::clamp(biased_exponent(value), 0, kNan) : kNan) {}

  // Clamps every value but NaN into the range.
  static constexpr Float8E8M0FNU saturate(double value) {
    return Float8E8M0FNU(std::clamp(value, 0x1p-127, 0x1p127));
  }

  static constexpr Float8E8M0FNU from_bits(Bits bits) { return std::bit_cast<Float8E8M0FNU>(bits); }
  constexpr Bits bits() const { return bits_; }

  static constexpr Float8E8M0FNU max() { return from_bits(kNan - 1); }

  constexpr operator float() const {
    if (is_nan()) return std::numeric_limits<float>::quiet_NaN();
    return bits_ == 0 ? 0x1p-127f : std::bit_cast<float>(uint32_t{bits_} << 23);
  }

  constexpr bool is_nan() const { return bits_ == kNan; }

 private:
  static constexpr int kNan = 0xff;

  static constexpr int biased_exponent(double value) {
    const uint64_t wide = std::bit_cast<uint64_t>(value) + (uint64_t{1} << 51);
    return static_cast<int>(wide >> 52) - 1023 + 127;
  }

  Bits bits_;
};

}  // namespace tenon::plugins
