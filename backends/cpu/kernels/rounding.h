// Rounds the left operand of a product to blocks of 8 bits: see LevelsHeader and Outliers.
#pragma once

#include <bit>
#include <cmath>

#include "backends/cpu/kernels/maps.h"

namespace tenon::cpu {

inline constexpr float kLeastMagnitude = 1e-35f;

// `part(at)` is a vector of the block. One that holds NaN or infinity gets a scale that is not
// finite, which spoils its sums. Returns the scale.
template <class Part>
TENON_INLINE float quantise_block(int64_t block, Part part, char* to) {
  // Magnitudes order as their bits do, with NaN above all.
  Words largest = {};
  for (int64_t at = 0; at < block; at += kLanes) {
    const Words bits = Words(part(at)) & 0x7fffffff;
    largest = largest < bits ? bits : largest;
  }
  const auto most = Packet(largest);
  const float greatest = packets::predux_max(at_least(most, splat(kLeastMagnitude)));
  const float scale = packets::predux_any(Packet(most != most)) ? NAN : greatest * (1.f / 127);
  const Packet factor = splat(127 / greatest);
  Packet sums = splat(0);
  for (int64_t at = 0; at < block; at += kLanes) {
    const Packet levels = lanewise::round(part(at) * factor);
    sums += levels;
    store_integers(reinterpret_cast<int8_t*>(to + sizeof(LevelsHeader)) + at,
                   __builtin_convertvector(levels, Words), lesser(kLanes, block - at));
  }
  const float sum = packets::predux(sums);
  const LevelsHeader header{.scale = scale,
                            .negated_sum = __builtin_convertvector(splat(-sum), Words)[0],
                            .total = sum * scale};
  std::memcpy(to, &header, sizeof header);
  return scale;
}

// A block of which only `given` elements exist, with zeros for those above the bound.
[[gnu::noinline, gnu::flatten]] inline float quantise_part(const float* x, int64_t given,
                                                           int64_t block, float bound, char* to) {
  const auto part = [&](int64_t at) {
    const Packet elements = load(x + at, lesser(kLanes, given - lesser(given, at)));
    return packets::pabs(elements) > splat(bound) ? splat(0) : elements;
  };
  return quantise_block(block, part, to);
}

// A few channels of a transformer can be hundreds of times the rest, and would round their
// neighbours to zero. So where a block's scale is kOutlierTrigger times the row's typical one, the
// elements that stand kOutlierBound times above a typical block's largest are taken out of it.
inline constexpr float kOutlierTrigger = 6, kOutlierBound = 2;
// A block with more than this is large as a whole, and loses nothing by its scale.
inline constexpr int kMostOutliersInBlock = 4;

[[gnu::noinline]] inline void take_outliers(const float* x, int64_t count, int64_t block,
                                            float typical_scale, char* to, Outliers& outliers) {
  const float bound = 127 * kOutlierBound * typical_scale;
  for (int64_t first = 0; first < count; first += block, to += sizeof(LevelsHeader) + block) {
    LevelsHeader header;
    std::memcpy(&header, to, sizeof header);
    if (header.scale <= kOutlierTrigger * typical_scale) continue;
    const int64_t given = lesser(block, count - first);
    int found = 0;
    for (int64_t k = first; k < first + given; ++k) found += std::abs(x[k]) > bound;
    if (found > lesser(kMostOutliersInBlock, Outliers::kMost - outliers.count)) continue;
    for (int64_t k = first; k < first + given; ++k) {
      if (std::abs(x[k]) <= bound) continue;
      outliers.elements[outliers.count++] = {.position = static_cast<int32_t>(k), .value = x[k]};
    }
    quantise_part(x + first, given, block, bound, to);
  }
}

[[gnu::flatten]] inline void quantise(const float* x, int64_t count, int64_t block, char* to) {
  // The mean of positive floats' bits is nearly their geometric mean, which a few cannot move far.
  int64_t sum_of_bits = 0, counted = 0;
  int32_t largest_bits = 0;
  char* next = to;
  for (int64_t first = 0; first < count; first += block, next += sizeof(LevelsHeader) + block) {
    const auto whole = [&](int64_t at) { return load(x + first + at); };
    const float scale =
        block % kLanes == 0 && first + block <= count
            ? quantise_block(block, whole, next)
            : quantise_part(x + first, lesser(block, count - first), block, INFINITY, next);
    const int32_t bits = std::bit_cast<int32_t>(scale) & 0x7fffffff;
    largest_bits = bits > largest_bits ? bits : largest_bits;
    if (scale < kLeastMagnitude) continue;
    sum_of_bits += bits;
    ++counted;
  }
  Outliers& outliers = *reinterpret_cast<Outliers*>(next);
  outliers.count = 0;
  const float largest = std::bit_cast<float>(largest_bits);
  if (counted == 0 || !std::isfinite(largest)) return;
  const float typical = std::bit_cast<float>(static_cast<int32_t>(sum_of_bits / counted));
  if (largest > kOutlierTrigger * typical) take_outliers(x, count, block, typical, to, outliers);
}

}  // namespace tenon::cpu
