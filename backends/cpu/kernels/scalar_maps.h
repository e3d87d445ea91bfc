// Elementwise kernels for masks, indices and float64, which the compiler makes vectors of.
#pragma once

#include <algorithm>

#include "backends/cpu/kernels/lanes.h"
#include "backends/cpu/kernels/scalars.h"

namespace tenon::cpu {

// The elements of a block, whose fixed length is what lets the compiler do that.
inline constexpr int kScalarBlock = 32;

// A stored bool may be any byte.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// One row of an operand, a block at a time. One element that repeats fills a block of its own.
template <class T>
class BlockReader {
 public:
  TENON_INLINE BlockReader(const Lines& lines, int64_t row)
      : data_(lines.data + row * lines.row), step_(lines.column) {}

  TENON_INLINE void start_blocks() {
    if (step_ != 0) return;
    std::fill_n(repeated_, kScalarBlock, block(0)[0]);
    data_ = reinterpret_cast<const char*>(repeated_);
  }

  TENON_INLINE const Stored<T>* block(int64_t at) const {
    return reinterpret_cast<const Stored<T>*>(data_ + at * step_);
  }

 private:
  const char* data_;
  int64_t step_;
  Stored<T> repeated_[kScalarBlock];
};

template <auto kFunction, class Result, class... Operands>
TENON_INLINE void map_block(Result* to, const Operands*... from) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int i = 0; i < kScalarBlock; ++i) to[i] = kFunction(from[i]...);
}

template <auto kFunction, class Result, class... Readers>
TENON_INLINE void map_scalar_row(Result* to, int64_t columns, Readers&&... from) {
  int64_t at = 0;
  if (columns >= kScalarBlock) (from.start_blocks(), ...);
  for (; at + kScalarBlock <= columns; at += kScalarBlock) {
    map_block<kFunction>(to + at, from.block(at)...);
  }
  for (; at < columns; ++at) to[at] = kFunction(*from.block(at)...);
}

template <auto kFunction, class Result, class... Operands>
[[gnu::flatten]] void map_scalars(const Lines* lines, int64_t rows, int64_t columns) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    for (int64_t row = 0; row < rows; ++row) {
      map_scalar_row<kFunction>(
          reinterpret_cast<Stored<Result>*>(lines[0].data + row * lines[0].row), columns,
          BlockReader<Operands>(lines[kIndex + 1], row)...);
    }
  }
  (std::index_sequence_for<Operands...>());
}

template <auto kFunction, class Result, class... Operands>
constexpr Map describe_scalars(const char* op, Result (*)(Operands...)) {
  constexpr Element kOperands[] = {kElementOf<Operands>...};
  return {op, kOperands[sizeof...(Operands) - 1], kElementOf<Result>,
          map_scalars<kFunction, Result, Operands...>, 2};
}

template <auto kFunction>
constexpr Map of_scalars(const char* op) {
  return describe_scalars<kFunction>(op, kFunction);
}

// The baseline has too few instructions for these, and keeps the plain loops.
inline constexpr Map kScalarMaps[] = {
#if defined(__AVX2__)
    of_scalars<scalar::add<int64_t>>("add"),
    of_scalars<scalar::sub<int64_t>>("sub"),
    of_scalars<scalar::mul<int64_t>>("mul"),
    of_scalars<scalar::neg<int64_t>>("neg"),
    of_scalars<scalar::max<int64_t>>("max"),
    of_scalars<scalar::min<int64_t>>("min"),
    of_scalars<scalar::bit_and<int64_t>>("and"),
    of_scalars<scalar::bit_not<int64_t>>("not"),
    of_scalars<scalar::equal<int64_t>>("equal"),
    of_scalars<scalar::less<int64_t>>("less"),
    of_scalars<scalar::less_equal<int64_t>>("less_equal"),
    of_scalars<scalar::select<int64_t>>("select"),
    of_scalars<scalar::neg<int32_t>>("neg"),
    of_scalars<scalar::bit_or<int32_t>>("or"),
    of_scalars<scalar::bit_xor<int32_t>>("xor"),
    of_scalars<scalar::bit_not<int32_t>>("not"),
    of_scalars<scalar::less_equal<int32_t>>("less_equal"),
    of_scalars<scalar::select<int32_t>>("select"),
    of_scalars<scalar::shift_left<int32_t>>("shift_left"),
    of_scalars<scalar::shift_right<int32_t>>("shift_right"),
    of_scalars<scalar::logical_not>("not"),
    of_scalars<scalar::bit_and<bool>>("and"),
    of_scalars<scalar::bit_or<bool>>("or"),
    of_scalars<scalar::bit_xor<bool>>("xor"),
    of_scalars<scalar::add<double>>("add"),
    of_scalars<scalar::sub<double>>("sub"),
    of_scalars<scalar::mul<double>>("mul"),
    of_scalars<scalar::quotient<double>>("div"),
    of_scalars<scalar::convert<bool, float>>("convert"),
    of_scalars<scalar::convert<int32_t, float>>("convert"),
    of_scalars<scalar::convert<int64_t, float>>("convert"),
    of_scalars<scalar::convert<double, float>>("convert"),
    of_scalars<scalar::convert<float, double>>("convert"),
    of_scalars<scalar::convert<float, int64_t>>("convert"),
    of_scalars<scalar::convert<int32_t, int64_t>>("convert"),
    of_scalars<scalar::convert<int64_t, int32_t>>("convert"),
    of_scalars<scalar::convert<int64_t, bool>>("convert"),
#endif
    {},
};

}  // namespace tenon::cpu
