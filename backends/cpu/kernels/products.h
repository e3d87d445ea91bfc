// The matrix product's inner loops, for any instruction of dots.h.
#pragma once

#include <array>

#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/finish.h"

namespace tenon::cpu {

// Where a tile's share of the upcoming weights lies. It fetches two lines at each step of depth.
struct Lookahead {
  const char* at;
  int64_t half_step;
};

TENON_INLINE const char* left_run(const PanelProduct& job, int64_t row, int64_t tap) {
  return (job.windows ? job.windows[row * job.a_pitch + tap] : job.a + row * job.a_pitch) +
         job.a_offset;
}

template <class Dot>
[[gnu::noinline]] int32_t sum_of_left_row(const PanelProduct& job, int64_t row) {
  const Words ones = Dot::part(Words{} + 0x01010101, 0);
  Words sums = {};
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const auto* const words = reinterpret_cast<const float*>(left_run(job, row, tap));
    for_each_vector(job.depth * Dot::kParts, [&](int64_t at, int64_t lanes) {
      sums = Dot::add(sums, Words(load(words + at, lanes)), ones);
    });
  }
  uint32_t total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
  return static_cast<int32_t>(total);
}

// What the zero points take from the sums of a row of bytes, given that row's own sum.
TENON_INLINE Words zero_point_terms(const ZeroPoints& zeros, int64_t row, int at, int32_t row_sum) {
  if (zeros.common) return load_words(zeros.common + at);
  const auto left = static_cast<uint32_t>(zeros.left[row]);
  UnsignedWords terms = UnsignedWords(load_words(zeros.right_sums + at)) * left;
  if (zeros.right) {
    terms += UnsignedWords(load_words(zeros.right + at)) *
             static_cast<uint32_t>(row_sum - left * zeros.terms);
  }
  return Words(-terms);
}

template <class Dot>
[[gnu::noinline]] void write_zero_point_terms(const PanelProduct& job, int64_t row, int64_t rows,
                                              int32_t* to) {
  for (int64_t i = 0; i < rows; ++i, to += kPanel) {
    const int32_t row_sum = job.zeros->right ? sum_of_left_row<Dot>(job, row + i) : 0;
    for (int at = 0; at < job.columns; at += kLanes) {
      store(reinterpret_cast<float*>(to + at),
            Packet(zero_point_terms(*job.zeros, row + i, at, row_sum)));
    }
  }
}

// Most layers of a quantised network end so, and the shortest could not afford to leave registers.
TENON_INLINE bool only_requantises(const Finish& finish) {
  return finish.count == 1 && finish.stages[0].op == Stage::Op::kScaleIntegers && finish.rounds &&
         finish.element == Element::kUint8;
}

template <int kRows, int kVectors>
TENON_INLINE void requantise_tile(const PanelProduct& job, int64_t row,
                                  const Words (&sums)[kRows][kVectors]) {
  const Finish finish = *job.finish;
  const int64_t columns = job.columns;
  Packet scales[kVectors], shifts[kVectors];
  TENON_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int64_t at = job.column + v * kLanes,
                  lanes = v + 1 < kVectors ? kLanes : columns - v * kLanes;
    scales[v] = load(reinterpret_cast<const float*>(finish.stages[0].operand.data) + at, lanes);
    shifts[v] = load(finish.stages[0].shift + at, lanes);
  }
  char* const first = finish.result.data + (job.row + row) * finish.result.row + job.column;
  TENON_UNROLL
  for (int i = 0; i < kRows; ++i) {
    Packet steps[kVectors];
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v)
      steps[v] = pmadd(to_floats(sums[i][v]), scales[v], shifts[v]);
    store_levels(first + i * finish.result.row, steps, finish.zero, columns);
  }
}

template <int kRows, int kVectors, class Sum>
TENON_INLINE void leave_tile(const PanelProduct& job, int64_t row, Sum (&sums)[kRows][kVectors]) {
  const auto for_each_sum = [&](auto visit) {
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[i][v], i, v * kLanes);
    }
  };
  const int64_t columns = job.columns, c_pitch = job.c_pitch;
  const auto lanes = [&](int at) {
    return at + kLanes < kVectors * kLanes ? kLanes : columns - at;
  };
  float* const c = job.c + row * c_pitch;
  if constexpr (std::is_same_v<Sum, Words>) {
    if (only_requantises(*job.finish)) return requantise_tile(job, row, sums);
  } else {
    const auto add = [&](const float* from, int64_t pitch) {
      for_each_sum(
          [&](Packet& sum, int i, int at) { sum += load(from + i * pitch + at, lanes(at)); });
    };
    if (job.accumulates) add(c, c_pitch);
    const InlineStages& stages = job.inline_stages;
    if (stages.bias) add(stages.bias, 0);
    if (stages.addend) add(stages.addend + row * stages.addend_pitch, stages.addend_pitch);
    if (stages.clamps) {
      const Packet low = splat(stages.low), high = splat(stages.high);
      for_each_sum([&](Packet& sum, int, int) { sum = at_most(at_least(sum, low), high); });
    }
  }
  if (!job.finish) {
    return for_each_sum(
        [&](Sum& sum, int i, int at) { store(c + i * c_pitch + at, Packet(sum), lanes(at)); });
  }
  alignas(64) float spilled[kRows * kPanel];
  for_each_sum([&](Sum& sum, int i, int at) { store(spilled + i * kPanel + at, Packet(sum)); });
  finish_sums(*job.finish, spilled, kPanel, job.row + row, job.column, kRows, columns);
}

// Asks for the lines that a tile will read and write at its end.
inline void fetch_for_finish(const PanelProduct& job, int64_t row, int64_t rows) {
  const auto fetch = [&](const Lines& lines) {
    const char* start = lines.data + (job.row + row) * lines.row + job.column * lines.column;
    for (int64_t i = 0; i < rows; ++i, start += lines.row) {
      for (int64_t at = 0; at < job.columns * lines.column; at += kCacheLine) {
        __builtin_prefetch(start + at);
      }
    }
  };
  fetch(job.finish->result);
  for (int i = 0; i < job.finish->count; ++i) {
    if (job.finish->stages[i].operand.row != 0) fetch(job.finish->stages[i].operand);
  }
}

template <int kRows>
TENON_INLINE bool is_all_padding(const char* const (&runs)[kRows], const char* padding) {
  TENON_UNROLL
  for (const char* const run : runs) {
    if (run != padding) return false;
  }
  return true;
}

template <class Dot, int kRows, int kVectors>
[[gnu::flatten]] void multiply_tile(const PanelProduct& job, int64_t row, Lookahead ahead) {
  using Sum = typename Dot::Sum;
  constexpr bool kIsInteger = std::is_same_v<Sum, Words>;
  alignas(64) int32_t own_terms[kRows * kPanel];
  const int32_t* terms = own_terms;
  int64_t terms_pitch = kPanel;
  if constexpr (kIsInteger) {
    if (job.zeros->common) {
      terms = job.zeros->common;
      terms_pitch = 0;
    } else {
      write_zero_point_terms<Dot>(job, row, kRows, own_terms);
    }
  }
  Sum sums[kRows][kVectors];
  TENON_UNROLL
  for (int i = 0; i < kRows; ++i) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[i][v] = kIsInteger ? Sum(load_words(terms + i * terms_pitch + v * kLanes)) : Sum{};
      if (kIsInteger || v * sizeof(Packet) % kCacheLine != 0) continue;
      if (!job.finish) __builtin_prefetch(job.c + (row + i) * job.c_pitch + v * kLanes, 1);
      if (const float* const addend = job.inline_stages.addend) {
        __builtin_prefetch(addend + (row + i) * job.inline_stages.addend_pitch + v * kLanes);
      }
    }
  }
  const float* b = job.b;
  const int64_t depth = job.depth, b_pitch = job.b_pitch;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const char* a[kRows];
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) a[i] = left_run(job, row + i, tap);
    if (!kIsInteger && job.padding && is_all_padding(a, job.padding + job.a_offset)) {
      b += depth * b_pitch;
      continue;
    }
    for (int64_t k = 0; k < depth; ++k, b += b_pitch, ahead.at += 2 * ahead.half_step) {
      if (kRows <= 2) {
        // So low a tile is the panel's only one, and streams each line into the first-level cache.
        TENON_UNROLL
        for (int line = 0; line * kCacheLine < kVectors * sizeof(Packet); ++line) {
          __builtin_prefetch(ahead.at + line * kCacheLine);
        }
      } else {
        __builtin_prefetch(ahead.at, 0, 2);
        if (kVectors > 2) __builtin_prefetch(ahead.at + ahead.half_step, 0, 2);
      }
      TENON_UNROLL
      for (int part = 0; part < Dot::kParts; ++part) {
        Words weights[kVectors];
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = Dot::part(load_words(b + v * kLanes), part);
        TENON_UNROLL
        for (int i = 0; i < kRows; ++i) {
          const Words x = splat_word(a[i] + 4 * (k * Dot::kParts + part));
          TENON_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[i][v] = Dot::add(sums[i][v], x, weights[v]);
        }
      }
    }
  }
  leave_tile(job, row, sums);
}

using Tile = void (*)(const PanelProduct&, int64_t, Lookahead);

// By height, from 1.
template <class Dot, int kVectors>
inline constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array<Tile, Dot::kRows>{multiply_tile<Dot, kIndex + 1, kVectors>...};
}
(std::make_integer_sequence<int, Dot::kRows>());

template <class Dot, int kVectors = kPanelVectors>
const Tile* tiles_for(int64_t columns) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return tiles_for<Dot, kVectors - 1>(columns);
  }
  return kTiles<Dot, kVectors>.data();
}

template <class Dot>
void multiply(const PanelProduct& job) {
  const Tile* const tiles = tiles_for<Dot>(job.columns);
  const int64_t count = (job.rows + Dot::kRows - 1) / Dot::kRows,
                row_bytes = job.b_pitch * sizeof(float);
  Lookahead ahead{reinterpret_cast<const char*>(job.b), 0};
  if (job.upcoming && count == 1) {
    // One pass is bound by memory, and only needs its own stream kept going.
    ahead = {ahead.at + 4096, row_bytes / 2};
  } else if (job.upcoming) {
    ahead = {static_cast<const char*>(job.upcoming), (row_bytes + 2 * count - 1) / (2 * count)};
  }
  // Tiles are of nearly one height, since a low one waits on its loads.
  const int64_t height = job.rows / count, taller = job.rows % count;
  for (int64_t tile = 0, row = 0; tile < count; ++tile) {
    const int64_t rows = height + (tile < taller);
    if (job.finish && !only_requantises(*job.finish)) fetch_for_finish(job, row, rows);
    tiles[rows - 1](job, row, ahead);
    row += rows;
    ahead.at += 2 * ahead.half_step * job.depth * job.taps;
  }
}

[[gnu::flatten]] inline void dot_rows(const float* x, const float* rows, int64_t pitch,
                                      int64_t count, int64_t depth, float* y) {
  for (int64_t i = 0; i < count; ++i, rows += pitch) {
    Packet sum = splat(0);
    for_each_vector(depth, [&](int64_t at, int64_t lanes) {
      __builtin_prefetch(rows + 16 * pitch + at);
      sum = pmadd(load(x + at, lanes), load(rows + at, lanes), sum);
    });
    y[i] = packets::predux(sum);
  }
}

}  // namespace tenon::cpu
