// The plain loops: mostly integers and booleans, which in a network are only masks and indices.
#include "backends/cpu/maps.h"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "tenon/ffi/error.h"

namespace tenon::cpu {
namespace {

template <class T>
constexpr Element kElement = std::is_same_v<T, bool>      ? Element::kBool
                             : std::is_same_v<T, int8_t>  ? Element::kInt8
                             : std::is_same_v<T, uint8_t> ? Element::kUint8
                             : std::is_same_v<T, int32_t> ? Element::kInt32
                             : std::is_same_v<T, int64_t> ? Element::kInt64
                                                          : Element::kFloat32;

// By Element.
constexpr ffi::DType kElementTypes[] = {ffi::boolean, ffi::int8,  ffi::uint8,
                                        ffi::int32,   ffi::int64, ffi::float32};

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

namespace scalar {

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
template <class To, class From> To convert(From x) { return static_cast<To>(x); }
bool logical_not(bool x) { return !x; }
float pow(float a, float b) { return std::pow(a, b); }
float fmod(float a, float b) { return std::fmod(a, b); }
// clang-format on

// The hardware traps on the lowest integer divided by -1, so that divisor is taken apart.
bool is_minus_one(int64_t divisor) {
  if (divisor == 0) throw ffi::Error("ValueError", "an integer was divided by zero");
  return divisor == -1;
}

template <class T>
T div(T a, T b) {
  return is_minus_one(b) ? neg(a) : a / b;
}

template <class T>
T rem(T a, T b) {
  return is_minus_one(b) ? 0 : a % b;
}

template <class T>
T saturate(float x) {
  constexpr T kLowest = std::numeric_limits<T>::min();
  constexpr auto kBound = -static_cast<float>(kLowest);
  return x != x ? 0 : x >= kBound ? ~kLowest : x <= -kBound ? kLowest : static_cast<T>(x);
}

}  // namespace scalar

template <class T>
constexpr Map kIntegerMaps[] = {
    plain<scalar::add<T>>("add"),
    plain<scalar::sub<T>>("sub"),
    plain<scalar::mul<T>>("mul"),
    plain<scalar::div<T>>("div", 64),
    plain<scalar::rem<T>>("rem", 64),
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
    plain<scalar::convert<bool, T>>("convert"),
    plain<scalar::convert<float, T>>("convert"),
    plain<scalar::convert<T, bool>>("convert"),
    plain<scalar::saturate<T>>("convert"),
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
    plain<scalar::convert<int32_t, int64_t>>("convert"),
    plain<scalar::convert<int64_t, int32_t>>("convert"),
    plain<scalar::convert<bool, float>>("convert"),
    plain<scalar::add<float>>("add"),
    plain<scalar::mul<float>>("mul"),
    plain<scalar::max<float>>("max"),
    plain<scalar::min<float>>("min"),
    plain<scalar::pow>("pow", 128),
    plain<scalar::fmod>("rem", 128),
    {},
};

const Map* find_in(const Map* maps, std::string_view op, ffi::DType operand, ffi::DType result) {
  for (; maps->op; ++maps) {
    if (kElementTypes[static_cast<int>(maps->operand)] == operand &&
        kElementTypes[static_cast<int>(maps->result)] == result && maps->op == op)
      return maps;
  }
  return nullptr;
}

}  // namespace

const Map* find_plain_map(std::string_view op, ffi::DType operand, ffi::DType result) {
  for (const Map* maps : {kIntegerMaps<int64_t>, kIntegerMaps<int32_t>, kOtherMaps}) {
    if (const Map* found = find_in(maps, op, operand, result)) return found;
  }
  return nullptr;
}

const Map* find_map(const Kernels& kernels, std::string_view op, ffi::DType operand,
                    ffi::DType result) {
  const Map* const found = find_in(kernels.maps, op, operand, result);
  return found ? found : find_plain_map(op, operand, result);
}

}  // namespace tenon::cpu
