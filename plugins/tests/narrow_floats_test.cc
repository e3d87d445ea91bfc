#include "tenon/plugins/narrow_floats.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tenon::plugins {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A format's facts, as IEEE 754, the OCP specifications and ml_dtypes.finfo give them.
struct Facts {
  int mantissa_bits;
  double least;
  double largest;
  double overflow;
  int nan_count;
};

// Walks up every finite value, which the facts alone determine, and probes each gap between two.
template <typename Float>
void check_every_value(const Facts& facts) {
  const unsigned sign = 1u << (Float::kBits - 1);
  unsigned bits = 0;
  for (double value = 0; value <= facts.largest; ++bits) {
    ASSERT_EQ(double{Float::from_bits(bits)}, value);
    ASSERT_EQ(Float(value).bits(), bits);
    if (bits > 0) {
      ASSERT_EQ(double{Float::from_bits(sign | bits)}, -value);
      ASSERT_EQ(Float(-value).bits(), sign | bits);
    }
    const double gap = std::ldexp(facts.least, std::max<int>((bits >> facts.mantissa_bits) - 1, 0));
    const double middle = value + gap / 2;
    const double above = Float(std::nextafter(middle, kInfinity));
    ASSERT_EQ(Float(std::nextafter(middle, 0)).bits(), bits);
    if (value < facts.largest) {
      ASSERT_EQ(above, value + gap);
      ASSERT_EQ(Float(middle).bits(), bits + bits % 2);
    } else {
      ASSERT_TRUE(std::isnan(facts.overflow) ? std::isnan(above) : above == facts.overflow);
    }
    value += gap;
  }
  int nan_count = 0;
  for (bits = 0; bits < 2 * sign; ++bits) nan_count += std::isnan(float{Float::from_bits(bits)});
  EXPECT_EQ(nan_count, facts.nan_count);
  EXPECT_EQ(Float(NAN).is_nan(), facts.nan_count > 0);
  EXPECT_EQ(double{Float(-1e-300)}, 0);
  EXPECT_EQ(double{Float::max()}, facts.largest);
  EXPECT_EQ(double{Float::saturate(-kInfinity)}, -facts.largest);
}

TEST(NarrowFloats, HoldEveryValueOfTheirFormatAndRoundToNearestEven) {
  check_every_value<Float16>({10, 0x1p-24, 65504, kInfinity, 2046});
  check_every_value<BFloat16>({7, 0x1p-133, 0x1.fep127, kInfinity, 254});
  check_every_value<Float8E3M4>({4, 0x1p-6, 15.5, kInfinity, 30});
  check_every_value<Float8E4M3>({3, 0x1p-9, 240, kInfinity, 14});
  check_every_value<Float8E4M3B11FNUZ>({3, 0x1p-13, 30, NAN, 1});
  check_every_value<Float8E4M3FN>({3, 0x1p-9, 448, NAN, 2});
  check_every_value<Float8E4M3FNUZ>({3, 0x1p-10, 240, NAN, 1});
  check_every_value<Float8E5M2>({2, 0x1p-16, 57344, kInfinity, 6});
  check_every_value<Float8E5M2FNUZ>({2, 0x1p-17, 57344, NAN, 1});
  check_every_value<Float6E2M3FN>({3, 0.125, 7.5, 7.5, 0});
  check_every_value<Float6E3M2FN>({2, 0.0625, 28, 28, 0});
  check_every_value<Float4E2M1FN>({1, 0.5, 6, 6, 0});
}

TEST(NarrowFloats, KeepTheSignOfZeroWhereTheyHaveOne) {
  EXPECT_EQ(Float16(-0.0).bits(), 0x8000);
  EXPECT_EQ(Float8E4M3FNUZ(-0.0).bits(), 0);
}

TEST(NarrowFloats, RoundALargeIntegerOnce) {
  const int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 52);
  EXPECT_EQ(double{BFloat16(tie)}, 0x1p60);
  EXPECT_EQ(double{BFloat16(tie + 1)}, 0x1.02p60);
  EXPECT_EQ(double{BFloat16(-tie - 1)}, -0x1.02p60);
  EXPECT_EQ(double{BFloat16(UINT64_MAX)}, 0x1p64);
  EXPECT_EQ(double{Float16(true)}, 1);
}

TEST(Float8E8M0FNU, HoldsPowersOfTwo) {
  using Scale = Float8E8M0FNU;
  for (int bits = 0; bits < 255; ++bits) {
    const double power = std::ldexp(1, bits - 127);
    ASSERT_EQ(double{Scale::from_bits(bits)}, power);
    ASSERT_EQ(Scale(power * 1.4).bits(), bits);
    ASSERT_EQ(Scale(power * 1.5).bits(), bits + 1);
  }
  EXPECT_TRUE(Scale(0.0).is_nan() && Scale(-1.0).is_nan() && Scale::saturate(NAN).is_nan());
  EXPECT_EQ(Scale::saturate(0).bits(), 0);
  EXPECT_EQ(Scale::saturate(kInfinity).bits(), 254);
}

}  // namespace
}  // namespace tenon::plugins
