// The arithmetic that several kernels share. Integers wrap, so they are computed unsigned.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "backends/reference/elements.h"

namespace tenon::reference {

template <class Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, double>;

inline constexpr auto add = []<class Wide>(Wide a, Wide b) -> Wide {
  return Wrapping<Wide>(a) + Wrapping<Wide>(b);
};
inline constexpr auto multiply = []<class Wide>(Wide a, Wide b) -> Wide {
  return Wrapping<Wide>(a) * Wrapping<Wide>(b);
};
inline constexpr auto maximum = [](auto a, auto b) { return a > b || a != a ? a : b; };
inline constexpr auto minimum = [](auto a, auto b) { return a < b || a != a ? a : b; };

enum class Combine { kAdd, kMultiply, kMax, kMin };

// From "add", "mul", "max" or "min".
Combine combine_named(std::string_view name);

// The value that changes no other of this dtype.
template <class Wide>
Wide identity(Combine how, DType dtype) {
  if (how == Combine::kAdd) return 0;
  return how == Combine::kMultiply ? 1 : extreme<Wide>(dtype, how == Combine::kMin);
}

// Combines `from` into `into` one element after another, so that a stride of zero reduces. `into`
// holds the wide type of the dtype of `from`.
void accumulate_row(Combine how, DType dtype, Row from, Row into, int64_t length);

// The same for whole views. `into` has size 1 on the axes to reduce.
void accumulate(Combine how, const View& from, const View& into);

}  // namespace tenon::reference
