// Elementwise kernels.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// Every element travels as a lane of 32 bits, whatever it is in memory.
template <class T>
TENON_INLINE Packet load_lanes(const T* from, int64_t count) {
  if constexpr (sizeof(T) == 4) {
    return load(reinterpret_cast<const float*>(from), count);
  } else {
#if defined(__AVX512F__)
    const __m128i bytes = _mm_maskz_loadu_epi8(lane_mask(count), from);
    return Packet(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#else
#if defined(__AVX2__)
    if (count == kLanes) {
      const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
      return Packet(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes)
                                        : _mm256_cvtepu8_epi32(bytes));
    }
#endif
    Words lanes{};
    for (int lane = 0; lane < count; ++lane) lanes[lane] = from[lane];
    return Packet(lanes);
#endif
  }
}

template <class T>
TENON_INLINE void store_lanes(T* to, Packet x, int64_t count) {
  if constexpr (sizeof(T) == 4) {
    store(reinterpret_cast<float*>(to), x, count);
  } else {
#if defined(__AVX512F__)
    _mm_mask_storeu_epi8(to, lane_mask(count), _mm512_cvtepi32_epi8(__m512i(x)));
#else
#if defined(__AVX2__)
    if (count == kLanes) {
      const __m256i lowest = _mm256_shuffle_epi8(__m256i(x), _mm256_set1_epi32(0x0c080400));
      const __m128i bytes =
          _mm_unpacklo_epi32(_mm256_castsi256_si128(lowest), _mm256_extracti128_si256(lowest, 1));
      return _mm_storel_epi64(reinterpret_cast<__m128i*>(to), bytes);
    }
#endif
    for (int lane = 0; lane < count; ++lane) to[lane] = static_cast<T>(Words(x)[lane]);
#endif
  }
}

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
      repeated_ = Packet(Words{} + *data_);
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
template <auto kFunction>
[[gnu::flatten]] void costly_map(const Lines* lines, int64_t rows, int64_t columns) {
  map_rows<kFunction, false, float, float>(lines, rows, columns, std::index_sequence<0>());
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
#else
  return _mm_sqrt_ps(x);
#endif
}

inline Packet relu(Packet x) { return at_least(x, splat(0)); }
inline Packet sigmoid(Packet x) {
  const Packet small = decay(-abs(x));
  return (x < 0 ? small : splat(1)) / (1 + small);
}
inline Packet silu(Packet x) { return x * sigmoid(x); }
inline Packet gelu(Packet x) { return x * pmadd(erf(x * 0.70710678f), splat(0.5f), splat(0.5f)); }
// (1 + tanh(y)) / 2 is sigmoid(2 y).
inline Packet gelu_tanh(Packet x) {
  return x * sigmoid(x * pmadd(x * x, splat(1.59576912f * 0.044715f), splat(1.59576912f)));
}

inline Packet add(Packet a, Packet b) { return a + b; }
inline Packet sub(Packet a, Packet b) { return a - b; }
inline Packet mul(Packet a, Packet b) { return a * b; }
inline Packet div(Packet a, Packet b) { return a / b; }
inline Packet max(Packet a, Packet b) { return maximum(a, b); }
inline Packet min(Packet a, Packet b) { return minimum(a, b); }

inline Packet equal(Packet a, Packet b) { return Packet((a == b) & 1); }
inline Packet less(Packet a, Packet b) { return Packet((a < b) & 1); }
inline Packet less_equal(Packet a, Packet b) { return Packet((a <= b) & 1); }
inline Packet select(Packet condition, Packet a, Packet b) { return Words(condition) != 0 ? a : b; }

inline Packet from_bool(Packet x) { return select(x, splat(1), splat(0)); }
inline Packet from_integer(Packet x) { return to_floats(Words(x)); }
template <int kLowest, int kHighest>
Packet to_integer(Packet x) {
  const Packet clamped = at_most(at_least(x, splat(kLowest)), splat(kHighest));
  return Packet(__builtin_convertvector(x != x ? splat(0) : clamped, Words));
}

}  // namespace lanewise

template <auto kFunction>
constexpr Map unary(const char* op) {
  return {op, Element::kFloat32, Element::kFloat32, map<kFunction, float, float>};
}

template <auto kFunction>
constexpr Map costly(const char* op, int cost) {
  return {op, Element::kFloat32, Element::kFloat32, costly_map<kFunction>, cost};
}

template <auto kFunction>
constexpr Map binary(const char* op, int cost = 1) {
  return {op, Element::kFloat32, Element::kFloat32, map<kFunction, float, float, float>, cost};
}

template <auto kFunction>
constexpr Map comparison(const char* op) {
  return {op, Element::kFloat32, Element::kBool, map<kFunction, uint8_t, float, float>};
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
    binary<lanewise::max>("max"),
    binary<lanewise::min>("min"),
    comparison<lanewise::equal>("equal"),
    comparison<lanewise::less>("less"),
    comparison<lanewise::less_equal>("less_equal"),
    {"select", Element::kFloat32, Element::kFloat32,
     map<lanewise::select, float, uint8_t, float, float>},
    {"convert", Element::kInt32, Element::kFloat32, map<lanewise::from_integer, float, int32_t>},
    {"convert", Element::kInt8, Element::kFloat32, map<lanewise::from_integer, float, int8_t>},
    {"convert", Element::kUint8, Element::kFloat32, map<lanewise::from_integer, float, uint8_t>},
    {"convert", Element::kBool, Element::kFloat32, map<lanewise::from_bool, float, uint8_t>},
    {"convert", Element::kInt8, Element::kInt32, map<lanewise::same, int32_t, int8_t>},
    {"convert", Element::kUint8, Element::kInt32, map<lanewise::same, int32_t, uint8_t>},
    {"convert", Element::kFloat32, Element::kInt8,
     map<lanewise::to_integer<-128, 127>, int8_t, float>},
    {"convert", Element::kFloat32, Element::kUint8,
     map<lanewise::to_integer<0, 255>, uint8_t, float>},
    {},
};

}  // namespace tenon::cpu
