// Between two vectors, and their lanes taken by turns.
#pragma once

#include <utility>

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

using EachLane = std::make_integer_sequence<int, kLanes>;

// Every second lane of a and then of b, from `kFirst` on.
template <int kFirst, int... kLane>
TENON_INLINE Packet alternate_lanes(Packet a, Packet b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
}
template <int kFirst>
TENON_INLINE Packet alternate_lanes(Packet a, Packet b) {
  return alternate_lanes<kFirst>(a, b, EachLane());
}

// Lanes of a and b by turns, from `kFirst` on.
template <int kFirst, int... kLane>
TENON_INLINE Packet woven_lanes(Packet a, Packet b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}
template <int kFirst>
TENON_INLINE Packet woven_lanes(Packet a, Packet b) {
  return woven_lanes<kFirst>(a, b, EachLane());
}

}  // namespace tenon::cpu
