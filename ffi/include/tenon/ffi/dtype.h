// Element types: DLPack's, with comparison and NumPy's names.
#pragma once

#include <dlpack/dlpack.h>

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace tenon::ffi {

struct DType : DLDataType {
  constexpr DType() : DLDataType{} {}  // void
  constexpr DType(DLDataType dtype) : DLDataType(dtype) {}
  constexpr DType(uint8_t type_code, uint8_t type_bits, uint16_t type_lanes = 1)
      : DLDataType{type_code, type_bits, type_lanes} {}

  // Such as "bool", "int64", "float8_e4m3fn" or, with lanes, "float32x4".
  std::string name() const;

  // The dtype of one lane that has this name, if there is one.
  static std::optional<DType> named(std::string_view name);

  friend constexpr bool operator==(DType a, DType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
  }

  // An exact match, in case another library declares a global == for DLDataType.
  friend constexpr bool operator==(DType a, const DLDataType& b) { return a == DType(b); }
};

inline constexpr DType boolean{kDLBool, 8};
inline constexpr DType int8{kDLInt, 8};
inline constexpr DType int16{kDLInt, 16};
inline constexpr DType int32{kDLInt, 32};
inline constexpr DType int64{kDLInt, 64};
inline constexpr DType uint8{kDLUInt, 8};
inline constexpr DType uint16{kDLUInt, 16};
inline constexpr DType uint32{kDLUInt, 32};
inline constexpr DType uint64{kDLUInt, 64};
inline constexpr DType float16{kDLFloat, 16};
inline constexpr DType bfloat16{kDLBfloat, 16};
inline constexpr DType float32{kDLFloat, 32};
inline constexpr DType float64{kDLFloat, 64};

// In bytes. Types narrower than a byte are stored one to a byte.
constexpr size_t size_of(DType dtype) { return (dtype.bits + 7u) / 8 * dtype.lanes; }

// Specialise this, with a `static constexpr DType value`, for a type of your own such as a half.
template <class T>
struct DTypeOf {};

template <class T>
requires std::is_arithmetic_v<T>
struct DTypeOf<T> {
  static constexpr DType value{std::is_same_v<T, bool>       ? kDLBool
                               : std::is_floating_point_v<T> ? kDLFloat
                               : std::is_signed_v<T>         ? kDLInt
                                                             : kDLUInt,
                               sizeof(T) * 8};
};

template <class T>
inline constexpr DType dtype_of = DTypeOf<std::remove_cv_t<T>>::value;

namespace detail {

// By DLDataTypeCode. The names from kDLBool on already imply their width.
inline constexpr std::string_view dtype_families[] = {"int",
                                                      "uint",
                                                      "float",
                                                      "handle",
                                                      "bfloat",
                                                      "complex",
                                                      "bool",
                                                      "float8_e3m4",
                                                      "float8_e4m3",
                                                      "float8_e4m3b11fnuz",
                                                      "float8_e4m3fn",
                                                      "float8_e4m3fnuz",
                                                      "float8_e5m2",
                                                      "float8_e5m2fnuz",
                                                      "float8_e8m0fnu",
                                                      "float6_e2m3fn",
                                                      "float6_e3m2fn",
                                                      "float4_e2m1fn"};

}  // namespace detail

inline std::string DType::name() const {
  if (bits == 0) return "void";
  std::string text = code < std::size(detail::dtype_families)
                         ? std::string(detail::dtype_families[code])
                         : "code" + std::to_string(code) + "_" + std::to_string(bits);
  if (code < kDLBool) text += std::to_string(bits);
  return lanes == 1 ? text : text + "x" + std::to_string(lanes);
}

inline std::optional<DType> DType::named(std::string_view name) {
  for (uint8_t code = 0; code < std::size(detail::dtype_families); ++code) {
    const std::string_view family = detail::dtype_families[code];
    if (!name.starts_with(family)) continue;
    if (code >= kDLBool && name == family) {
      return DType(code, code == kDLBool ? 8 : static_cast<uint8_t>(family[5] - '0'));
    }
    for (uint8_t bits = 1; code < kDLBool && bits != 0; bits = static_cast<uint8_t>(bits * 2)) {
      if (name.substr(family.size()) == std::to_string(bits)) return DType(code, bits);
    }
  }
  return std::nullopt;
}

}  // namespace tenon::ffi
