#include "formats/tensors/elements.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "tenon/ffi/error.h"
#include "tenon/plugins/narrow_floats.h"

namespace tenon::formats {
namespace {

template <typename T>
T read_as(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <typename T>
bool write_as(T value, void* element) {
  std::memcpy(element, &value, sizeof value);
  return true;
}

template <typename T>
bool store_integer(const Scalar& value, void* element, int64_t least, uint64_t most) {
  if (const double* real = std::get_if<double>(&value)) {
    // From 2^53 up, a double may already be the rounding of another integer.
    if (std::trunc(*real) != *real || std::abs(*real) >= 0x1p53) return false;
    return store_integer<T>(static_cast<int64_t>(*real), element, least, most);
  }
  if (const int64_t* whole = std::get_if<int64_t>(&value); whole && *whole < 0) {
    return *whole >= least && write_as(static_cast<T>(*whole), element);
  }
  const auto natural = std::visit([](auto held) { return static_cast<uint64_t>(held); }, value);
  return natural <= most && write_as(static_cast<T>(natural), element);
}

// `T` is the storage, of which a type narrower than a byte uses the low `kBits`.
template <typename T, int kBits = 8 * sizeof(T)>
constexpr ElementCodec integer() {
  using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
  using Limits = std::numeric_limits<Wide>;
  constexpr int kSpare = 64 - kBits;
  return {{std::is_signed_v<T> ? kDLInt : kDLUInt, kBits},
          [](const void* element) { return Scalar(Wide{read_as<T>(element)} << kSpare >> kSpare); },
          [](const Scalar& value, void* element) {
            return store_integer<T>(value, element, Limits::min() >> kSpare,
                                    Limits::max() >> kSpare);
          }};
}

template <typename T>
constexpr ElementCodec floating(ffi::DType dtype) {
  return {dtype, [](const void* element) { return Scalar(double{read_as<T>(element)}); },
          [](const Scalar& value, void* element) {
            const double exact = std::visit([](auto held) -> double { return held; }, value);
            const T rounded = std::visit([](auto held) { return static_cast<T>(held); }, value);
            const double result = rounded;
            return std::isnan(result) == std::isnan(exact) &&
                   std::isinf(result) == std::isinf(exact) && write_as(rounded, element);
          }};
}

constexpr ElementCodec kCodecs[] = {
    {ffi::boolean, [](const void* element) { return Scalar(read_as<uint8_t>(element) != 0); },
     [](const Scalar& value, void* element) {
       return store_integer<uint8_t>(value, element, 0, 1);
     }},
    integer<int8_t, 2>(),
    integer<int8_t, 4>(),
    integer<int8_t>(),
    integer<int16_t>(),
    integer<int32_t>(),
    integer<int64_t>(),
    integer<uint8_t, 2>(),
    integer<uint8_t, 4>(),
    integer<uint8_t>(),
    integer<uint16_t>(),
    integer<uint32_t>(),
    integer<uint64_t>(),
    floating<double>(ffi::float64),
    floating<float>(ffi::float32),
    floating<plugins::Float16>(ffi::float16),
    floating<plugins::BFloat16>(ffi::bfloat16),
    floating<plugins::Float8E3M4>({kDLFloat8_e3m4, 8}),
    floating<plugins::Float8E4M3>({kDLFloat8_e4m3, 8}),
    floating<plugins::Float8E4M3B11FNUZ>({kDLFloat8_e4m3b11fnuz, 8}),
    floating<plugins::Float8E4M3FN>({kDLFloat8_e4m3fn, 8}),
    floating<plugins::Float8E4M3FNUZ>({kDLFloat8_e4m3fnuz, 8}),
    floating<plugins::Float8E5M2>({kDLFloat8_e5m2, 8}),
    floating<plugins::Float8E5M2FNUZ>({kDLFloat8_e5m2fnuz, 8}),
    floating<plugins::Float8E8M0FNU>({kDLFloat8_e8m0fnu, 8}),
    floating<plugins::Float6E2M3FN>({kDLFloat6_e2m3fn, 6}),
    floating<plugins::Float6E3M2FN>({kDLFloat6_e3m2fn, 6}),
    floating<plugins::Float4E2M1FN>({kDLFloat4_e2m1fn, 4}),
};

}  // namespace

const ElementCodec& codec_for(ffi::DType dtype) {
  for (const ElementCodec& codec : kCodecs) {
    if (codec.dtype == dtype) return codec;
  }
  throw ffi::Error("TypeError", "elements of " + dtype.name() + " are not real numbers");
}

std::string to_string(const Scalar& value) {
  return std::visit([](auto held) { return fmt::format("{}", held); }, value);
}

}  // namespace tenon::formats
