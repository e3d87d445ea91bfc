// The plain loops: float64, and integers and booleans, which in a network are masks and indices.
#include "backends/cpu/plan/maps.h"

#include <array>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels/scalars.h"
#include "backends/cpu/plan/dtypes.h"
#include "tenon/ffi/error.h"

namespace tenon::cpu {
namespace {

template <class T>
constexpr Element kElement = *element_of(ffi::dtype_of<T>);

template <class T>
T read_element(const Lines& lines, int64_t row, int64_t column) {
  // A stored bool may be any byte.
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  return *reinterpret_cast<const Stored*>(lines.data + row * lines.row + column * lines.column);
}

template <auto kFunction, class Result, class... Operands>
void plain_loop(const Lines* lines, int64_t rows, int64_t columns) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    const Lines to = lines[0], from[] = {lines[kIndex + 1]...};
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) {
        *reinterpret_cast<Result*>(to.data + row * to.row + i * to.column) =
            kFunction(read_element<Operands>(from[kIndex], row, i)...);
      }
    }
  }
  (std::index_sequence_for<Operands...>());
}

template <auto kFunction, class Result, class... Operands>
constexpr Map describe_loop(const char* op, int cost, Result (*)(Operands...)) {
  return {op, std::array{kElement<Operands>...}.back(), kElement<Result>,
          plain_loop<kFunction, Result, Operands...>, cost};
}

template <auto kFunction>
constexpr Map plain(const char* op, int cost = 16) {
  return describe_loop<kFunction>(op, cost, kFunction);
}

// The hardware traps on the lowest integer divided by -1, so that divisor is taken apart.
bool is_minus_one(int64_t divisor) {
  if (divisor == 0) throw ffi::Error("ValueError", "an integer was divided by zero");
  return divisor == -1;
}

template <class T>
T checked_div(T a, T b) {
  return is_minus_one(b) ? scalar::neg(a) : a / b;
}

template <class T>
T checked_rem(T a, T b) {
  return is_minus_one(b) ? 0 : a % b;
}

template <class T>
constexpr Map kIntegerMaps[] = {
    plain<scalar::add<T>>("add"),
    plain<scalar::sub<T>>("sub"),
    plain<scalar::mul<T>>("mul"),
    plain<checked_div<T>>("div", 64),
    plain<checked_rem<T>>("rem", 64),
    plain<scalar::neg<T>>("neg"),
    plain<scalar::abs<T>>("abs"),
    plain<scalar::max<T>>("max"),
    plain<scalar::min<T>>("min"),
    plain<scalar::bit_and<T>>("and"),
    plain<scalar::bit_or<T>>("or"),
    plain<scalar::bit_xor<T>>("xor"),
    plain<scalar::equal<T>>("equal"),
    plain<scalar::less<T>>("less"),
    plain<scalar::less_equal<T>>("less_equal"),
    plain<scalar::select<T>>("select"),
    plain<scalar::sign<T>>("sign"),
    plain<scalar::bit_not<T>>("not"),
    plain<scalar::shift_left<T>>("shift_left"),
    plain<scalar::shift_right<T>>("shift_right"),
    {},
};

template <class T>
constexpr Map kFloatMaps[] = {
    plain<scalar::add<T>>("add"), plain<scalar::mul<T>>("mul"),       plain<scalar::max<T>>("max"),
    plain<scalar::min<T>>("min"), plain<scalar::fmod<T>>("rem", 128), {},
};

template <double (*kFunction)(double)>
constexpr Map of_double(const char* op, int cost = 128) {
  return plain<scalar::of_double<kFunction>>(op, cost);
}

constexpr Map kDoubleMaps[] = {
    plain<scalar::pow<double>>("pow", 128),
    plain<scalar::atan2<double>>("atan2", 128),
    plain<scalar::neg<double>>("neg"),
    plain<scalar::sign<double>>("sign"),
    plain<scalar::sub<double>>("sub"),
    plain<scalar::quotient<double>>("div", 32),
    plain<scalar::equal<double>>("equal"),
    plain<scalar::less<double>>("less"),
    plain<scalar::less_equal<double>>("less_equal"),
    plain<scalar::select<double>>("select"),
    of_double<::fabs>("abs", 16),
    of_double<::floor>("floor", 32),
    of_double<::ceil>("ceil", 32),
    of_double<::rint>("round", 32),
    of_double<::sqrt>("sqrt", 32),
    of_double<::exp>("exp"),
    of_double<::expm1>("expm1"),
    of_double<::log>("log"),
    of_double<::log1p>("log1p"),
    of_double<::sin>("sin"),
    of_double<::cos>("cos"),
    of_double<::tanh>("tanh"),
    of_double<::erf>("erf"),
    {},
};

template <class From>
constexpr Map kConversions[] = {
    plain<scalar::convert<bool, From>>("convert"),
    plain<scalar::convert<int8_t, From>>("convert"),
    plain<scalar::convert<uint8_t, From>>("convert"),
    plain<scalar::convert<int16_t, From>>("convert"),
    plain<scalar::convert<uint16_t, From>>("convert"),
    plain<scalar::convert<int32_t, From>>("convert"),
    plain<scalar::convert<uint32_t, From>>("convert"),
    plain<scalar::convert<int64_t, From>>("convert"),
    plain<scalar::convert<float, From>>("convert"),
    plain<scalar::convert<double, From>>("convert"),
    {},
};

constexpr Map kOtherMaps[] = {
    plain<scalar::logical_not>("not"),
    plain<scalar::bit_and<bool>>("and"),
    plain<scalar::bit_or<bool>>("or"),
    plain<scalar::bit_xor<bool>>("xor"),
    plain<scalar::bit_or<bool>>("max"),
    plain<scalar::bit_and<bool>>("min"),
    plain<scalar::equal<bool>>("equal"),
    plain<scalar::select<bool>>("select"),
    {},
};

constexpr const Map* kPlainMaps[] = {
    kIntegerMaps<int64_t>,  kIntegerMaps<int32_t>,  kOtherMaps,
    kFloatMaps<float>,      kFloatMaps<double>,     kDoubleMaps,
    kConversions<bool>,     kConversions<int8_t>,   kConversions<uint8_t>,
    kConversions<int16_t>,  kConversions<uint16_t>, kConversions<int32_t>,
    kConversions<uint32_t>, kConversions<int64_t>,  kConversions<float>,
    kConversions<double>,
};

const Map* find_in(const Map* maps, std::string_view op, ffi::DType operand, ffi::DType result) {
  const std::optional<Element> from = element_of(operand), to = element_of(result);
  for (; maps->op; ++maps) {
    if (maps->operand == from && maps->result == to && maps->op == op) return maps;
  }
  return nullptr;
}

}  // namespace

const Map* find_plain_map(std::string_view op, ffi::DType operand, ffi::DType result) {
  for (const Map* maps : kPlainMaps) {
    if (const Map* found = find_in(maps, op, operand, result)) return found;
  }
  return nullptr;
}

const Map* find_map(const Kernels& kernels, std::string_view op, ffi::DType operand,
                    ffi::DType result) {
  for (const Map* maps : {kernels.maps, kernels.scalar_maps}) {
    if (const Map* found = find_in(maps, op, operand, result)) return found;
  }
  return find_plain_map(op, operand, result);
}

}  // namespace tenon::cpu
