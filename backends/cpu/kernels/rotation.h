// The rotation of rotary position embedding.
#pragma once

#include <utility>

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// Every second lane of two vectors, from `kFirst` on.
template <int kFirst, int... kLane>
TENON_INLINE Packet alternate_lanes(Packet a, Packet b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
}

// Lanes of a and b by turns, from `kFirst` on.
template <int kFirst, int... kLane>
TENON_INLINE Packet woven_lanes(Packet a, Packet b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

[[gnu::flatten]] inline void rotate(const float* x, const float* cosines, const float* sines,
                                    float* y, int64_t pairs, bool interleaved) {
  constexpr std::make_integer_sequence<int, kLanes> kEach;
  for_each_vector(pairs, [&](int64_t at, int64_t count) {
    const Packet cosine = load(cosines + at, count), sine = load(sines + at, count);
    if (!interleaved) {
      const Packet a = load(x + at, count), b = load(x + pairs + at, count);
      store(y + at, a * cosine - b * sine, count);
      store(y + pairs + at, a * sine + b * cosine, count);
      return;
    }
    const int64_t low_count = lesser(2 * count, kLanes), high_count = 2 * count - low_count;
    const Packet low = load(x + 2 * at, low_count), high = load(x + 2 * at + low_count, high_count);
    const Packet a = alternate_lanes<0>(low, high, kEach), b = alternate_lanes<1>(low, high, kEach);
    const Packet first = a * cosine - b * sine, second = a * sine + b * cosine;
    store(y + 2 * at, woven_lanes<0>(first, second, kEach), low_count);
    store(y + 2 * at + low_count, woven_lanes<kLanes / 2>(first, second, kEach), high_count);
  });
}

}  // namespace tenon::cpu
