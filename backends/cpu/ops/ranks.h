// The order of `argsort`, for the operations that sort or select.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tenon::cpu {

// An element's key orders as the element does, with NaN the greatest and both zeros equal.
template <class T>
uint64_t ascending_key(T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Bits>(x) ^ kSign;
  } else {
    if (x != x) return std::numeric_limits<Bits>::max();
    const auto bits = std::bit_cast<Bits>(x + T{0});
    return static_cast<Bits>(bits ^ ((0 - (bits >> (8 * sizeof(T) - 1))) | kSign));
  }
}

// An element among others. The least comes first, and ties keep their order.
struct Ranked {
  friend bool operator<(const Ranked& a, const Ranked& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }

  uint64_t key;
  int64_t position;
};

}  // namespace tenon::cpu
