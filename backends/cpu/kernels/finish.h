// Runs the stages of an epilogue on a few rows of sums, which stay in registers from the first
// stage to the store.
#pragma once

#include "backends/cpu/kernels/maps.h"

namespace tenon::cpu {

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
      case Op::kSaturate:
        return transform(
            [&](Packet x) { return to_floats(lanewise::saturate(x, stage.low, stage.high)); });
      case Op::kGelu:
        return transform(lanewise::gelu);
      case Op::kGeluTanh:
        return transform(lanewise::gelu_tanh);
      case Op::kSilu:
        return transform(lanewise::silu);
      case Op::kSigmoid:
        return transform(lanewise::sigmoid);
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
      case Op::kAddMatrix:
        return add_matrix(stage);
      case Op::kMulMatrix:
        return with_matrix<float>(stage, lanewise::mul);
    }
  }

  TENON_INLINE void write(const Finish& finish) {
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
    with_matrix<uint8_t>(stage, [&](Packet x, Packet level) { return x + (level - zero) * scale; });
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
