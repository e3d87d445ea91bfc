// Transposes with a side of 2 to 4 elements, as between the planes and the pixels of a picture.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

TENON_INLINE Words lane_numbers() {
  Words numbers;
  TENON_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// Lane i is the element at places[i] in the vectors, taken as one run.
template <int kCount>
TENON_INLINE Packet chosen_lanes(const Packet (&vectors)[kCount], Words places) {
  Packet chosen = permute(vectors[0], places);
  TENON_UNROLL
  for (int v = 1; v < kCount; ++v) {
    chosen = places >= v * kLanes ? permute(vectors[v], places) : chosen;
  }
  return chosen;
}

// Makes `length` runs of kCount elements, one after another, from kCount runs `step` bytes apart.
template <int kCount>
[[gnu::flatten]] void interleave(float* to, const char* from, int64_t step, int64_t length) {
  for_each_vector(length, [&](int64_t at, int64_t lanes) {
    Packet planes[kCount];
    TENON_UNROLL
    for (int v = 0; v < kCount; ++v) {
      planes[v] = load(reinterpret_cast<const float*>(from + v * step) + at, lanes);
    }
    TENON_UNROLL
    for (int v = 0; v < kCount; ++v) {
      const Words place = lane_numbers() + v * kLanes;
      store(to + at * kCount + v * kLanes,
            chosen_lanes(planes, place % kCount * kLanes + place / kCount),
            lanes_within(lanes * kCount, v));
    }
  });
}

// The reverse, for the first `planes` elements of each short run.
template <int kCount>
[[gnu::flatten]] void deinterleave(char* to, int64_t step, int64_t planes, const float* from,
                                   int64_t length) {
  const auto part = [&](int64_t at, int64_t lanes, int64_t readable) {
    Packet runs[kCount];
    TENON_UNROLL
    for (int v = 0; v < kCount; ++v) {
      runs[v] = load(from + at * kCount + v * kLanes, lanes_within(readable, v));
    }
    for (int plane = 0; plane < planes; ++plane) {
      store(reinterpret_cast<float*>(to + plane * step) + at,
            chosen_lanes(runs, lane_numbers() * kCount + plane), lanes);
    }
  };
  int64_t at = 0;
  for (; at + kLanes < length; at += kLanes) part(at, kLanes, kCount * kLanes);
  part(at, length - at, (length - at - 1) * kCount + planes);
}

inline bool weave(Lines to, Lines from, int64_t rows, int64_t columns) {
  if (to.column != 4) return false;
  if (from.row == 4 && to.row == 4 * columns && columns >= 2 && columns <= 4) {
    const auto kernel = columns == 2 ? interleave<2> : columns == 3 ? interleave<3> : interleave<4>;
    kernel(reinterpret_cast<float*>(to.data), from.data, from.column, rows);
    return true;
  }
  if (from.column != 8 && from.column != 12 && from.column != 16) return false;
  const auto kernel = from.column == 8    ? deinterleave<2>
                      : from.column == 12 ? deinterleave<3>
                                          : deinterleave<4>;
  const int64_t together = from.row == 4 && 4 * rows <= from.column ? rows : 1;
  for (int64_t row = 0; row < rows; row += together) {
    kernel(to.data + row * to.row, to.row, together,
           reinterpret_cast<const float*>(from.data + row * from.row), columns);
  }
  return true;
}

}  // namespace tenon::cpu
