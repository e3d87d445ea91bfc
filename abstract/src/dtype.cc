#include "tenon/abstract/dtype.h"

#include <array>
#include <iterator>

namespace tenon::abstract {
namespace {

struct NamedDType {
  DType dtype;
  std::string_view name;
};

constexpr NamedDType kDTypes[] = {
    {boolean, "bool"},
    {int2, "i2"},
    {int4, "i4"},
    {int8, "i8"},
    {int16, "i16"},
    {int32, "i32"},
    {int64, "i64"},
    {uint2, "u2"},
    {uint4, "u4"},
    {uint8, "u8"},
    {uint16, "u16"},
    {uint32, "u32"},
    {uint64, "u64"},
    {float4_e2m1fn, "f4e2m1fn"},
    {float8_e3m4, "f8e3m4"},
    {float8_e4m3, "f8e4m3"},
    {float8_e4m3b11fnuz, "f8e4m3b11fnuz"},
    {float8_e4m3fn, "f8e4m3fn"},
    {float8_e4m3fnuz, "f8e4m3fnuz"},
    {float8_e5m2, "f8e5m2"},
    {float8_e5m2fnuz, "f8e5m2fnuz"},
    {float8_e8m0fnu, "f8e8m0fnu"},
    {float16, "f16"},
    {bfloat16, "bf16"},
    {float32, "f32"},
    {float64, "f64"},
};

}  // namespace

std::span<const DType> all_dtypes() {
  static constexpr auto dtypes = [] {
    std::array<DType, std::size(kDTypes)> result;
    for (size_t i = 0; i < result.size(); ++i) result[i] = kDTypes[i].dtype;
    return result;
  }();
  return dtypes;
}

std::string_view name(DType dtype) {
  for (const NamedDType& entry : kDTypes) {
    if (entry.dtype == dtype) return entry.name;
  }
  return "unsupported";
}

std::optional<DType> parse_dtype(std::string_view text) {
  for (const NamedDType& entry : kDTypes) {
    if (entry.name == text) return entry.dtype;
  }
  return std::nullopt;
}

}  // namespace tenon::abstract
