// A value is stored in one dtype and computed in another. Narrow floats are computed in float32,
// and small integers in a wider integer, so kernels exist for few dtypes and conversions do the
// rest.
//
// Inside a region a float may also be stored otherwise than the graph says: a narrow one as
// float32, so that it is rounded only where the program converts it or the region ends; and a
// float32 as bfloat16, where the precision permits that.
#pragma once

#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "tenon/ffi/dtype.h"

namespace tenon::cpu {

// Nothing for a dtype that is left to other backends.
constexpr std::optional<Element> element_of(ffi::DType dtype) {
  constexpr ffi::DType kByElement[] = {ffi::boolean, ffi::int8,     ffi::uint8,   ffi::int16,
                                       ffi::uint16,  ffi::int32,    ffi::uint32,  ffi::int64,
                                       ffi::float16, ffi::bfloat16, ffi::float32, ffi::float64};
  for (int i = 0; i < std::ssize(kByElement); ++i) {
    if (kByElement[i] == dtype) return Element(i);
  }
  return std::nullopt;
}

inline bool is_narrow_float(ffi::DType dtype) {
  return dtype == ffi::float16 || dtype == ffi::bfloat16;
}

inline ffi::DType computed_dtype(ffi::DType dtype) {
  if (is_narrow_float(dtype)) return ffi::float32;
  if (dtype == ffi::uint32) return ffi::int64;
  const bool is_integer = dtype.code == kDLInt || dtype.code == kDLUInt;
  return is_integer && (dtype.bits == 8 || dtype.bits == 16) ? ffi::int32 : dtype;
}

}  // namespace tenon::cpu
