// Elementwise kernels.
#pragma once

#include <limits>

#include "backends/cpu/kernels/lanes.h"

namespace tenon::cpu {

// Vectors that share one turn of a loop, since a turn costs as much as an addition.
struct Burst {
  static constexpr int kSize = 4;
  Packet vectors[kSize];
};

// One row of an operand. Whether it repeats one element is a branch that never changes in a row.
template <class T>
class RowReader {
 public:
  TENON_INLINE RowReader(const Lines& lines, int64_t row)
      : data_(reinterpret_cast<const T*>(lines.data + row * lines.row)),
        repeats_(lines.column == 0) {
    if constexpr (std::is_same_v<T, float>) {
      repeated_ = splat(*data_);
    } else {
      repeated_ = Packet(Words{} + Words(load_lanes(data_, 1))[0]);
    }
  }

  TENON_INLINE Packet operator()(int64_t at, int64_t count) const {
    return repeats_ ? repeated_ : load_lanes(data_ + at, count);
  }

  TENON_INLINE Burst operator()(int64_t at) const {
    if (repeats_) return {repeated_, repeated_, repeated_, repeated_};
    const auto nth = [&](int i) { return load_lanes(data_ + at + i * kLanes, kLanes); };
    return {nth(0), nth(1), nth(2), nth(3)};
  }

 private:
  const T* data_;
  bool repeats_;
  Packet repeated_;
};

template <auto kFunction, bool kIsCheap, class Result, class... Operands, size_t... kIndex>
TENON_INLINE void map_rows(const Lines* lines, int64_t rows, int64_t columns,
                           std::index_sequence<kIndex...>) {
  for (int64_t row = 0; row < rows; ++row) {
    auto* const result = reinterpret_cast<Result*>(lines[0].data + row * lines[0].row);
    [&](const auto... read) {
      int64_t at = 0;
      for (; kIsCheap && at + Burst::kSize * kLanes <= columns; at += Burst::kSize * kLanes) {
        [&](const auto... burst) {
          TENON_UNROLL
          for (int i = 0; i < Burst::kSize; ++i) {
            store_lanes(result + at + i * kLanes, kFunction(burst.vectors[i]...), kLanes);
          }
        }(read(at)...);
      }
      for_each_vector(columns - at, [&](int64_t rest, int64_t count) {
        store_lanes(result + at + rest, kFunction(read(at + rest, count)...), count);
      });
    }(RowReader<Operands>(lines[kIndex + 1], row)...);
  }
}

template <auto kFunction, class Result, class... Operands>
[[gnu::flatten]] void map(const Lines* lines, int64_t rows, int64_t columns) {
  map_rows<kFunction, true, Result, Operands...>(lines, rows, columns,
                                                 std::index_sequence_for<Operands...>());
}

// Unrolling these would gain nothing, and double the time to compile.
template <auto kFunction, class... Operands>
[[gnu::flatten]] void costly_map(const Lines* lines, int64_t rows, int64_t columns) {
  map_rows<kFunction, false, float, Operands...>(lines, rows, columns,
                                                 std::index_sequence_for<Operands...>());
}

namespace lanewise {

inline Packet same(Packet x) { return x; }
inline Packet neg(Packet x) { return -x; }
inline Packet abs(Packet x) { return packets::pabs(x); }
inline Packet sign(Packet x) { return x > 0 ? splat(1) : x < 0 ? splat(-1) : x; }
inline Packet floor(Packet x) { return packets::pfloor(x); }
inline Packet ceil(Packet x) { return packets::pceil(x); }
inline Packet round(Packet x) { return packets::print(x); }
inline Packet exp(Packet x) { return packets::pexp(x); }
inline Packet expm1(Packet x) { return packets::pexpm1(x); }
inline Packet log(Packet x) { return packets::plog(x); }
inline Packet log1p(Packet x) { return packets::plog1p(x); }
inline Packet sin(Packet x) { return packets::psin(x); }
inline Packet cos(Packet x) { return packets::pcos(x); }
inline Packet tanh(Packet x) { return packets::ptanh(x); }
inline Packet erf(Packet x) { return packets::generic_fast_erf<float>::run(x); }
inline Packet square(Packet x) { return x * x; }
inline Packet cube(Packet x) { return x * x * x; }

// Eigen's own refines an estimate, which is not exact for perfect squares.
inline Packet sqrt(Packet x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  return _mm_sqrt_ps(x);
#endif
}

inline Packet relu(Packet x) { return at_least(x, splat(0)); }
inline Packet sigmoid(Packet x) {
  const Packet small = exp_of_nonpositive(-abs(x));
  return (x < 0 ? small : splat(1)) / (1 + small);
}
inline Packet times_sigmoid(Packet x, Packet y) {
#if defined(__AVX512F__)
  // Its scaling overflows and underflows as exp does, so one formula serves both signs.
  const Packet bounded = at_most(at_least(y, splat(-100)), splat(80));
  const Packet power = _mm512_roundscale_ps(bounded * -1.44269504f, _MM_FROUND_TO_NEAREST_INT);
  return x / (1 + _mm512_scalef_ps(exp_beside_power(-bounded, power), power));
#else
  return x * sigmoid(y);
#endif
}
inline Packet silu(Packet x) { return times_sigmoid(x, x); }
inline Packet gelu(Packet x) { return x * pmadd(erf(x * 0.70710678f), splat(0.5f), splat(0.5f)); }
// (1 + tanh(y)) / 2 is sigmoid(2 y).
inline Packet gelu_tanh(Packet x) {
  return times_sigmoid(x, x * pmadd(x * x, splat(1.59576912f * 0.044715f), splat(1.59576912f)));
}

inline Packet add(Packet a, Packet b) { return a + b; }
inline Packet sub(Packet a, Packet b) { return a - b; }
inline Packet mul(Packet a, Packet b) { return a * b; }
inline Packet div(Packet a, Packet b) { return a / b; }
inline Packet pow(Packet a, Packet b) { return packets::generic_pow(a, b); }
inline Packet atan2(Packet a, Packet b) { return packets::patan2(a, b); }
inline Packet max(Packet a, Packet b) { return maximum(a, b); }
inline Packet min(Packet a, Packet b) { return minimum(a, b); }

inline Packet equal(Packet a, Packet b) { return Packet((a == b) & 1); }
inline Packet less(Packet a, Packet b) { return Packet((a < b) & 1); }
inline Packet less_equal(Packet a, Packet b) { return Packet((a <= b) & 1); }
inline Packet select(Packet condition, Packet a, Packet b) { return Words(condition) != 0 ? a : b; }

inline Packet from_bool(Packet x) { return select(x, splat(1), splat(0)); }
inline Packet from_integer(Packet x) { return to_floats(Words(x)); }
inline Words saturate(Packet x, float low, float high) {
  const Packet clamped = at_most(at_least(x, splat(low)), splat(high));
  return __builtin_convertvector(x != x ? splat(0) : clamped, Words);
}
template <class Integer>
Packet to_integer(Packet x) {
  using Limits = std::numeric_limits<Integer>;
  return Packet(saturate(x, Limits::min(), Limits::max()));
}

// Unsigned arithmetic wraps.
// clang-format off
namespace integers {
inline Packet add(Packet a, Packet b) { return Packet(UnsignedWords(a) + UnsignedWords(b)); }
inline Packet sub(Packet a, Packet b) { return Packet(UnsignedWords(a) - UnsignedWords(b)); }
inline Packet mul(Packet a, Packet b) { return Packet(UnsignedWords(a) * UnsignedWords(b)); }
inline Packet max(Packet a, Packet b) { return Words(a) < Words(b) ? b : a; }
inline Packet min(Packet a, Packet b) { return Words(b) < Words(a) ? b : a; }
inline Packet bit_and(Packet a, Packet b) { return Packet(Words(a) & Words(b)); }
inline Packet equal(Packet a, Packet b) { return Packet((Words(a) == Words(b)) & 1); }
inline Packet less(Packet a, Packet b) { return Packet((Words(a) < Words(b)) & 1); }
inline Packet flip_sign(Packet x) { return Packet(Words(x) ^ 0x80); }
}  // namespace integers
// clang-format on

}  // namespace lanewise

template <auto kFunction>
constexpr Map unary(const char* op) {
  return {op, Element::kFloat32, Element::kFloat32, map<kFunction, float, float>};
}

template <auto kFunction>
constexpr Map costly(const char* op, int cost) {
  return {op, Element::kFloat32, Element::kFloat32, costly_map<kFunction, float>, cost};
}

template <auto kFunction>
constexpr Map costly_binary(const char* op, int cost) {
  return {op, Element::kFloat32, Element::kFloat32, costly_map<kFunction, float, float>, cost};
}

template <auto kFunction>
constexpr Map binary(const char* op, int cost = 1) {
  return {op, Element::kFloat32, Element::kFloat32, map<kFunction, float, float, float>, cost};
}

template <auto kFunction>
constexpr Map comparison(const char* op) {
  return {op, Element::kFloat32, Element::kBool, map<kFunction, uint8_t, float, float>};
}

template <auto kFunction, class Result = int32_t>
constexpr Map of_integers(const char* op) {
  const Element result = sizeof(Result) == 1 ? Element::kBool : Element::kInt32;
  return {op, Element::kInt32, result, map<kFunction, Result, int32_t, int32_t>};
}

template <class From, class To, auto kFunction = lanewise::same>
constexpr Map conversion() {
  return {"convert", kElementOf<From>, kElementOf<To>, map<kFunction, To, From>};
}

inline constexpr Map kMaps[] = {
    unary<lanewise::neg>("neg"),
    unary<lanewise::abs>("abs"),
    unary<lanewise::sign>("sign"),
    unary<lanewise::floor>("floor"),
    unary<lanewise::ceil>("ceil"),
    unary<lanewise::round>("round"),
    costly<lanewise::sqrt>("sqrt", 4),
    costly<lanewise::exp>("exp", 6),
    costly<lanewise::expm1>("expm1", 16),
    costly<lanewise::log>("log", 8),
    costly<lanewise::log1p>("log1p", 12),
    costly<lanewise::sin>("sin", 8),
    costly<lanewise::cos>("cos", 8),
    costly<lanewise::tanh>("tanh", 6),
    costly<lanewise::erf>("erf", 6),
    unary<lanewise::square>("square"),
    unary<lanewise::cube>("cube"),
    unary<lanewise::relu>("relu"),
    costly<lanewise::sigmoid>("sigmoid", 6),
    costly<lanewise::silu>("silu", 6),
    costly<lanewise::gelu>("gelu", 6),
    costly<lanewise::gelu_tanh>("gelu_tanh", 8),
    binary<lanewise::add>("add"),
    binary<lanewise::sub>("sub"),
    binary<lanewise::mul>("mul"),
    binary<lanewise::div>("div", 3),
    costly_binary<lanewise::pow>("pow", 40),
    costly_binary<lanewise::atan2>("atan2", 16),
    binary<lanewise::max>("max"),
    binary<lanewise::min>("min"),
    comparison<lanewise::equal>("equal"),
    comparison<lanewise::less>("less"),
    comparison<lanewise::less_equal>("less_equal"),
    {"select", Element::kFloat32, Element::kFloat32,
     map<lanewise::select, float, uint8_t, float, float>},
    of_integers<lanewise::integers::add>("add"),
    of_integers<lanewise::integers::sub>("sub"),
    of_integers<lanewise::integers::mul>("mul"),
    of_integers<lanewise::integers::max>("max"),
    of_integers<lanewise::integers::min>("min"),
    of_integers<lanewise::integers::bit_and>("and"),
    of_integers<lanewise::integers::equal, uint8_t>("equal"),
    of_integers<lanewise::integers::less, uint8_t>("less"),
    {"convert", Element::kBool, Element::kFloat32, map<lanewise::from_bool, float, uint8_t>},
    {"flip_sign", Element::kInt8, Element::kUint8,
     map<lanewise::integers::flip_sign, uint8_t, int8_t>},
    conversion<float, float>(),
    conversion<Float16, float>(),
    conversion<float, Float16>(),
    conversion<Bfloat16, float>(),
    conversion<float, Bfloat16>(),
    conversion<int32_t, float, lanewise::from_integer>(),
    conversion<int8_t, float, lanewise::from_integer>(),
    conversion<uint8_t, float, lanewise::from_integer>(),
    conversion<float, int8_t, lanewise::to_integer<int8_t>>(),
    conversion<float, uint8_t, lanewise::to_integer<uint8_t>>(),
    conversion<int8_t, int32_t>(),
    conversion<uint8_t, int32_t>(),
    conversion<int16_t, int32_t>(),
    conversion<int32_t, int8_t>(),
    conversion<int32_t, uint8_t>(),
    conversion<int32_t, int16_t>(),
    conversion<int8_t, int16_t>(),
    conversion<uint8_t, int16_t>(),
    {},
};

}  // namespace tenon::cpu
