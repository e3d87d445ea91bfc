// Element types. They are DLPack's, so a dtype crosses any boundary unconverted.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tenon::abstract {

struct DType : DLDataType {
  constexpr DType() : DType(kDLFloat, 32) {}
  constexpr DType(DLDataType dtype) : DLDataType(dtype) {}
  constexpr DType(DLDataTypeCode code, uint8_t bits)
      : DLDataType{static_cast<uint8_t>(code), bits, 1} {}

  friend constexpr bool operator==(DType a, DType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
  }
};

inline constexpr DType boolean{kDLBool, 8};
inline constexpr DType int2{kDLInt, 2};
inline constexpr DType int4{kDLInt, 4};
inline constexpr DType int8{kDLInt, 8};
inline constexpr DType int16{kDLInt, 16};
inline constexpr DType int32{kDLInt, 32};
inline constexpr DType int64{kDLInt, 64};
inline constexpr DType uint2{kDLUInt, 2};
inline constexpr DType uint4{kDLUInt, 4};
inline constexpr DType uint8{kDLUInt, 8};
inline constexpr DType uint16{kDLUInt, 16};
inline constexpr DType uint32{kDLUInt, 32};
inline constexpr DType uint64{kDLUInt, 64};
inline constexpr DType float4_e2m1fn{kDLFloat4_e2m1fn, 4};
inline constexpr DType float8_e3m4{kDLFloat8_e3m4, 8};
inline constexpr DType float8_e4m3{kDLFloat8_e4m3, 8};
inline constexpr DType float8_e4m3b11fnuz{kDLFloat8_e4m3b11fnuz, 8};
inline constexpr DType float8_e4m3fn{kDLFloat8_e4m3fn, 8};
inline constexpr DType float8_e4m3fnuz{kDLFloat8_e4m3fnuz, 8};
inline constexpr DType float8_e5m2{kDLFloat8_e5m2, 8};
inline constexpr DType float8_e5m2fnuz{kDLFloat8_e5m2fnuz, 8};
inline constexpr DType float8_e8m0fnu{kDLFloat8_e8m0fnu, 8};
inline constexpr DType float16{kDLFloat, 16};
inline constexpr DType bfloat16{kDLBfloat, 16};
inline constexpr DType float32{kDLFloat, 32};
inline constexpr DType float64{kDLFloat, 64};

// The constants above, in that order.
std::span<const DType> all_dtypes();

// "bool", "i64", "u8", "f32", "bf16", "f8e4m3fn"; "unsupported" for a dtype not listed above.
std::string_view name(DType dtype);

// The inverse of `name`.
std::optional<DType> parse_dtype(std::string_view text);

// Bytes for each element. Types narrower than a byte are stored one to a byte.
constexpr size_t size_of(DType dtype) { return (dtype.bits + 7u) / 8u * dtype.lanes; }

constexpr bool is_floating(DType dtype) {
  return dtype.code == kDLFloat || dtype.code == kDLBfloat ||
         (dtype.code >= kDLFloat8_e3m4 && dtype.code <= kDLFloat4_e2m1fn);
}

// Bool is not an integer.
constexpr bool is_integer(DType dtype) { return dtype.code == kDLInt || dtype.code == kDLUInt; }

// Whether the type has negative values, as nearly all floating types do.
constexpr bool is_signed(DType dtype) {
  return dtype.code == kDLInt || (is_floating(dtype) && dtype != float8_e8m0fnu);
}

}  // namespace tenon::abstract
