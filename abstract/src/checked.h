// 64-bit arithmetic that throws where the plain operators would wrap or trap.
#pragma once

#include <cstdint>
#include <string>

#include "tenon/abstract/error.h"

namespace tenon::abstract::internal {

[[noreturn, gnu::cold, gnu::noinline]] inline void overflow(int64_t a, char operation, int64_t b) {
  throw Error("size arithmetic overflows 64 bits: " + std::to_string(a) + ' ' + operation + ' ' +
              std::to_string(b));
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum;
  if (__builtin_add_overflow(a, b, &sum)) overflow(a, '+', b);
  return sum;
}

inline int64_t checked_subtract(int64_t a, int64_t b) {
  int64_t difference;
  if (__builtin_sub_overflow(a, b, &difference)) overflow(a, '-', b);
  return difference;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) overflow(a, '*', b);
  return product;
}

inline void check_divisor(int64_t divisor) {
  if (divisor == 0) throw Error("size arithmetic divides by zero");
}

inline int64_t checked_floor_div(int64_t a, int64_t b) {
  check_divisor(b);
  if (a == INT64_MIN && b == -1) overflow(a, '/', b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

inline int64_t checked_mod(int64_t a, int64_t b) {
  check_divisor(b);
  const int64_t remainder = b == -1 ? 0 : a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

}  // namespace tenon::abstract::internal
