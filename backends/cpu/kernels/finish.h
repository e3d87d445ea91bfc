// Runs the stages of an epilogue on a few rows of sums, which stay in registers from the first
// stage to the store.
#pragma once

#include "backends/cpu/kernels/maps.h"

namespace tenon::cpu {

// Stores round(x) + zero as u8, for `count` of a row's lanes. NaN and whatever is too low become
// the lowest integer, which saturates to 0.
template <int kVectors>
TENON_INLINE void store_levels(char* to, const Packet (&row)[kVectors], float zero, int64_t count) {
#if defined(__AVX512F__)
  const auto level = [&](int v) {
    return _mm512_cvtps_epi32(at_most(row[v < kVectors ? v : 0], splat(255 - zero)));
  };
  const auto pair = [&](int v) {
    return _mm512_adds_epi16(_mm512_packs_epi32(level(v), level(v + 1)),
                             _mm512_set1_epi16(static_cast<int16_t>(zero)));
  };
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const __m512i bytes = _mm512_packus_epi16(pair(0), pair(kVectors > 2 ? 2 : 0));
  _mm512_mask_storeu_epi8(to, ~uint64_t{0} >> (64 - count), _mm512_permutexvar_epi32(order, bytes));
#else
  TENON_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    if (v * kLanes >= count) return;
    store_lanes(reinterpret_cast<uint8_t*>(to) + v * kLanes,
                lanewise::to_integer<uint8_t>(lanewise::round(row[v]) + zero),
                lesser(kLanes, count - v * kLanes));
  }
#endif
}

// `kIsWhole` says that it has all of its rows and columns. Otherwise the rows beyond repeat the
// last, and the lanes beyond are neither read nor written.
template <int kVectors, bool kIsWhole>
class FinishedTile {
 public:
  static constexpr int kRows = kVectors == 4 || kLanes < 16 ? 3 : 6;

  TENON_INLINE FinishedTile(const float* sums, int64_t pitch, int64_t row, int64_t column,
                            int64_t rows, int64_t columns)
      : row_(row), column_(column), rows_(rows), columns_(columns) {
    for_each([&](Packet& x, int i, int v) {
      x = load(sums + clamped(i) * pitch + v * kLanes, lanes(v));
    });
  }

  TENON_INLINE void apply(const Stage& stage) {
    using Op = Stage::Op;
    switch (stage.op) {
      case Op::kToFloat:
        return transform(lanewise::from_integer);
      case Op::kRound:
        return transform(lanewise::round);
      case Op::kScaleIntegers:
        return scale_integers(stage);
      case Op::kSaturate:
        return transform(
            [&](Packet x) { return to_floats(lanewise::saturate(x, stage.low, stage.high)); });
      case Op::kRegrid:
        return transform([&](Packet x) {
          const Packet raised = at_least(splat(stage.low), x);
          return lanewise::round(at_most(raised, splat(stage.high))) * stage.scale;
        });
      case Op::kGelu:
        return transform(lanewise::gelu);
      case Op::kGeluTanh:
        return transform(lanewise::gelu_tanh);
      case Op::kSilu:
        return transform(lanewise::silu);
      case Op::kSigmoid:
        return transform(lanewise::sigmoid);
      case Op::kGate:
        return transform([&](Packet x) {
          const Packet gate = pmadd(x, splat(stage.scale), splat(stage.zero));
          return x * at_most(at_least(gate, splat(stage.low)), splat(stage.high));
        });
      case Op::kLeak:
        return with_row(stage, [](Packet x, Packet slope) { return x < 0 ? x * slope : x; });
      case Op::kAdd:
        return with_row(stage, lanewise::add);
      case Op::kSub:
        return with_row(stage, lanewise::sub);
      case Op::kMul:
        return with_row(stage, lanewise::mul);
      case Op::kDiv:
        return with_row(stage, lanewise::div);
      case Op::kMax:
        return with_row(stage, [](Packet x, Packet bound) { return at_least(x, bound); });
      case Op::kMin:
        return with_row(stage, [](Packet x, Packet bound) { return at_most(x, bound); });
      case Op::kAddIntegers:
        return with_row(stage, lanewise::integers::add);
      case Op::kAddMatrix:
        return add_matrix(stage);
      case Op::kMulMatrix:
        return with_matrix<float>(stage, lanewise::mul);
    }
  }

  TENON_INLINE void write(const Finish& finish) {
    if (finish.rounds && finish.element == Element::kUint8) {
      const Lines result = finish.result;
      const float zero = finish.zero;
      TENON_UNROLL
      for (int i = 0; i < kRows; ++i) {
        store_levels(address<uint8_t>(result, i, 0), tile_[i], zero,
                     kIsWhole ? kVectors * kLanes : columns_);
      }
      return;
    }
    if (finish.rounds) transform([&](Packet x) { return lanewise::round(x) + finish.zero; });
    switch (finish.element) {
      case Element::kBfloat16:
        return write_as<Bfloat16>(finish.result, lanewise::same);
      case Element::kFloat16:
        return write_as<Float16>(finish.result, lanewise::same);
      case Element::kUint8:
        return write_as<uint8_t>(finish.result, lanewise::to_integer<uint8_t>);
      case Element::kInt8:
        return write_as<int8_t>(finish.result, lanewise::to_integer<int8_t>);
      default:
        return write_as<float>(finish.result, lanewise::same);
    }
  }

 private:
  TENON_INLINE int64_t clamped(int i) const { return kIsWhole ? i : lesser(i, rows_ - 1); }
  TENON_INLINE int64_t lanes(int v) const {
    return kIsWhole ? kLanes : lesser(kLanes, columns_ - lesser(columns_, v * kLanes));
  }
  template <class T>
  TENON_INLINE char* address(const Lines& lines, int i, int v) const {
    return lines.data + (row_ + clamped(i)) * lines.row + (column_ + v * kLanes) * sizeof(T);
  }

  template <class Visit>
  TENON_INLINE void for_each(Visit visit) {
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(tile_[i][v], i, v);
    }
  }

  template <class Function>
  TENON_INLINE void transform(Function function) {
    for_each([&](Packet& x, int, int) { x = function(x); });
  }

  template <class Function>
  TENON_INLINE void with_row(const Stage& stage, Function function) {
    const auto* const data = reinterpret_cast<const float*>(stage.operand.data);
    if (stage.operand.column == 0) {
      const auto only = Packet(splat_word(stage.operand.data));
      return transform([&](Packet x) { return function(x, only); });
    }
    for_each([&](Packet& x, int, int v) {
      x = function(x, load(data + column_ + v * kLanes, lanes(v)));
    });
  }

  TENON_INLINE void scale_integers(const Stage& stage) {
    const float *const scale = reinterpret_cast<const float*>(stage.operand.data) + column_,
                       *const shift = stage.shift + column_;
    for_each([&](Packet& x, int, int v) {
      x = pmadd(to_floats(Words(x)), load(scale + v * kLanes, lanes(v)),
                load(shift + v * kLanes, lanes(v)));
    });
  }

  template <class T, class Function>
  TENON_INLINE void with_matrix(const Stage& stage, Function function) {
    for_each([&](Packet& x, int i, int v) {
      x = function(x, load_floats<T>(address<T>(stage.operand, i, v), lanes(v)));
    });
  }

  TENON_INLINE void add_matrix(const Stage& stage) {
    if (stage.element == Element::kFloat32) return with_matrix<float>(stage, lanewise::add);
    if (stage.element == Element::kBfloat16) return with_matrix<Bfloat16>(stage, lanewise::add);
    const Packet zero = splat(stage.zero), scale = splat(stage.scale);
    with_matrix<uint8_t>(stage,
                         [&](Packet x, Packet level) { return pmadd(level - zero, scale, x); });
  }

  template <class T, class Function>
  TENON_INLINE void write_as(const Lines result, Function function) {
    for_each([&](Packet& x, int i, int v) {
      store_lanes(reinterpret_cast<T*>(address<T>(result, i, v)), function(x), lanes(v));
    });
  }

  Packet tile_[kRows][kVectors];
  const int64_t row_, column_, rows_, columns_;
};

template <int kVectors, bool kIsWhole>
[[gnu::flatten, gnu::noinline]] void finish_tile(const Finish& finish, const float* sums,
                                                 int64_t pitch, int64_t row, int64_t column,
                                                 int64_t rows, int64_t columns) {
  FinishedTile<kVectors, kIsWhole> tile(sums, pitch, row, column, rows, columns);
  for (int i = 0; i < finish.count; ++i) tile.apply(finish.stages[i]);
  tile.write(finish);
}

template <int kVectors>
void finish_strip(const Finish& finish, const float* sums, int64_t pitch, int64_t row,
                  int64_t column, int64_t rows, int64_t columns) {
  constexpr int kRows = FinishedTile<kVectors, true>::kRows;
  for (int64_t i = 0; i < rows; i += kRows) {
    const int64_t count = lesser(kRows, rows - i);
    const bool is_whole = count == kRows && columns == kVectors * kLanes;
    (is_whole ? finish_tile<kVectors, true>
              : finish_tile<kVectors, false>)(finish, sums + i * pitch, pitch, row + i, column,
                                              count, columns);
  }
}

[[gnu::noinline]] inline void finish_sums(const Finish& finish, const float* sums, int64_t pitch,
                                          int64_t row, int64_t column, int64_t rows,
                                          int64_t columns) {
  for (int64_t j = 0; j < columns; j += kPanel) {
    const int64_t count = lesser(kPanel, columns - j);
    (count > 2 * kLanes ? finish_strip<kPanelVectors>
                        : finish_strip<2>)(finish, sums + j, pitch, row, column + j, rows, count);
  }
}

}  // namespace tenon::cpu
