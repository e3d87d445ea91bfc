// Kernels compute in three wide types: double for floats, int64_t for signed integers, and uint64_t
// for unsigned ones and bool. Only this file knows the other dtypes.
#pragma once

#include <cstdint>

#include "backends/reference/view.h"

namespace tenon::reference {

bool is_supported(DType dtype);

// Calls `body` with a zero of the dtype's wide type.
template <class Body>
void with_wide_type(DType dtype, Body body) {
  if (dtype.code == kDLInt) return body(int64_t{});
  if (dtype.code == kDLUInt || dtype.code == kDLBool) return body(uint64_t{});
  return body(double{});
}

// How many elements a kernel widens at a time.
inline constexpr int64_t kChunk = 512;

// Exact, when Wide is the dtype's wide type.
template <class Wide>
void load(DType dtype, Row from, Wide* to, int64_t length);

// To any dtype, by the rules of `convert`.
template <class Wide>
void store(const Wide* from, DType dtype, Row to, int64_t length);

// `from` is broadcast to the shape of `to`.
void convert(const View& from, const View& to);

// A dense tensor with `value` everywhere.
// The highest or the lowest value of a dtype: an infinity, if it has one.
template <class Wide>
Wide extreme(DType dtype, bool highest);

}  // namespace tenon::reference
