#pragma once

#include <cstddef>

#include "tenon/abstract/dtype.h"

namespace tenon::abstract::internal {

// Depends on order, so that [2, 3] and [3, 2] differ.
constexpr size_t mix(size_t seed, size_t value) {
  const size_t product = (seed * 31 + value + 1) * 0x9e3779b97f4a7c15u;
  return product ^ (product >> 29);
}

constexpr size_t hash_of(DType dtype) { return mix(dtype.code, dtype.bits); }

}  // namespace tenon::abstract::internal
