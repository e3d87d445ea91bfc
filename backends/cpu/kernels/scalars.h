// Elementwise operations on one element. The planner's plain loops are made of these, and so are
// the vector loops for the dtypes that do not travel as lanes of 32 bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tenon::cpu::scalar {

// Unsigned arithmetic wraps.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// clang-format off
template <class T> T add(T a, T b) { return Wrapping<T>(a) + Wrapping<T>(b); }
template <class T> T sub(T a, T b) { return Wrapping<T>(a) - Wrapping<T>(b); }
template <class T> T mul(T a, T b) { return Wrapping<T>(a) * Wrapping<T>(b); }
template <class T> T neg(T x) { return -Wrapping<T>(x); }
template <class T> T abs(T x) { return x < 0 ? neg(x) : x; }
template <class T> T max(T a, T b) { return a < b || b != b ? b : a; }
template <class T> T min(T a, T b) { return b < a || b != b ? b : a; }
template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool less_equal(T a, T b) { return a <= b; }
template <class T> T select(bool condition, T a, T b) { return condition ? a : b; }
template <class T> T sign(T x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
template <class T> T bit_not(T x) { return ~x; }
template <class T> bool is_shift(T count) { return count >= 0 && count < 8 * T(sizeof(T)); }
template <class T> T shift_left(T a, T b) { return is_shift(b) ? Wrapping<T>(a) << b : 0; }
template <class T> T shift_right(T a, T b) { return is_shift(b) ? a >> b : -(a < 0); }
inline bool logical_not(bool x) { return !x; }
template <class T> T quotient(T a, T b) { return a / b; }
template <class T> T pow(T a, T b) { return std::pow(a, b); }
template <class T> T fmod(T a, T b) { return std::fmod(a, b); }
template <class T> T atan2(T a, T b) { return std::atan2(a, b); }
template <double (*kFunction)(double)> double of_double(double x) { return kFunction(x); }
// clang-format on

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (x != x) return 0;
    // The greatest integer may round up as a float, but no float lies between the two.
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
  }
  return static_cast<To>(x);
}

}  // namespace tenon::cpu::scalar
