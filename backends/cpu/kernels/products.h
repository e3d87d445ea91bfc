// The matrix product's inner loops, for weights in float32.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// Where a tile's share of the upcoming weights lies. It fetches two lines at each step of depth.
struct Lookahead {
  const char* at;
  int64_t half_step;
};

template <int kRows, int kVectors>
TENON_INLINE void finish_tile(const PanelProduct& job, int64_t row,
                              Packet (&sums)[kRows][kVectors]) {
  const auto for_each_sum = [&](auto visit) {
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[i][v], row + i, v * kLanes);
    }
  };
  const int64_t columns = job.columns, c_pitch = job.c_pitch;
  const auto lanes = [&](int at) {
    return at + kLanes < kVectors * kLanes ? kLanes : columns - at;
  };
  const auto add = [&](const float* from, int64_t pitch) {
    for_each_sum(
        [&](Packet& sum, int64_t i, int at) { sum += load(from + i * pitch + at, lanes(at)); });
  };
  float* const c = job.c;
  if (job.accumulates) add(c, c_pitch);
  if (job.bias) add(job.bias, 0);
  if (job.addend) add(job.addend, job.addend_pitch);
  if (job.relu) for_each_sum([](Packet& sum, int64_t, int) { sum = at_least(sum, splat(0)); });
  for_each_sum(
      [&](Packet& sum, int64_t i, int at) { store(c + i * c_pitch + at, sum, lanes(at)); });
}

template <int kRows, int kVectors>
[[gnu::flatten]] void multiply_tile(const PanelProduct& job, int64_t row, Lookahead ahead) {
  Packet sums[kRows][kVectors];
  TENON_UNROLL
  for (int i = 0; i < kRows; ++i) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[i][v] = splat(0);
      if (v * sizeof(Packet) % kCacheLine != 0) continue;
      __builtin_prefetch(job.c + (row + i) * job.c_pitch + v * kLanes, 1);
      if (job.addend) __builtin_prefetch(job.addend + (row + i) * job.addend_pitch + v * kLanes);
    }
  }
  const float* b = job.b;
  const int64_t depth = job.depth, b_pitch = job.b_pitch;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const float* a[kRows];
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int64_t start = (row + i) * job.a_pitch;
      a[i] = (job.windows ? job.windows[start + tap] : job.a + start) + job.a_offset;
    }
    for (int64_t k = 0; k < depth; ++k, b += b_pitch, ahead.at += 2 * ahead.half_step) {
      __builtin_prefetch(ahead.at, 0, 2);
      if (kVectors > 2) __builtin_prefetch(ahead.at + ahead.half_step, 0, 2);
      Packet weights[kVectors];
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
      TENON_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Packet x = splat(a[i][k]);
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[i][v] = pmadd(x, weights[v], sums[i][v]);
      }
    }
  }
  finish_tile(job, row, sums);
}

using Tile = void (*)(const PanelProduct&, int64_t, Lookahead);

template <int kVectors>
inline constexpr Tile kTiles[kTileRows] = {multiply_tile<1, kVectors>, multiply_tile<2, kVectors>,
                                           multiply_tile<3, kVectors>, multiply_tile<4, kVectors>,
                                           multiply_tile<5, kVectors>, multiply_tile<6, kVectors>};

template <int kVectors = kPanelVectors>
const Tile* tiles_for(int64_t columns) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return tiles_for<kVectors - 1>(columns);
  }
  return kTiles<kVectors>;
}

inline void multiply(const PanelProduct& job) {
  const Tile* const tiles = tiles_for(job.columns);
  const int64_t count = (job.rows + kTileRows - 1) / kTileRows,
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
