// Transposes, and the packing of panels.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

using Square = packets::PacketBlock<Packet, kLanes>;

// Reads `columns` runs of `rows` floats, and writes `rows` runs of `written`.
TENON_INLINE void transpose_square(char* to, int64_t to_step, const char* from, int64_t from_step,
                                   int64_t rows, int64_t columns, int64_t written) {
  Square square;
  TENON_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    square.packet[i] =
        i < columns ? load(reinterpret_cast<const float*>(from + i * from_step), rows) : splat(0);
  }
  packets::ptranspose(square);
  TENON_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i < rows) store(reinterpret_cast<float*>(to + i * to_step), square.packet[i], written);
  }
}

// Writes zeros from `columns` up to `width`.
[[gnu::flatten]] inline void transpose_padded(Lines to, Lines from, int64_t rows, int64_t columns,
                                              int64_t width) {
  for (int64_t column = 0; column < width; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      char* const target = to.data + row * to.row + column * 4;
      const char* const source = from.data + column * from.column + row * 4;
      if (row + kLanes <= rows && column + kLanes <= columns) {
        transpose_square(target, to.row, source, from.column, kLanes, kLanes, kLanes);
      } else {
        transpose_square(target, to.row, source, from.column, lesser(kLanes, rows - row),
                         columns - column, lesser(kLanes, width - column));
      }
    }
  }
}

inline void transpose(Lines to, Lines from, int64_t rows, int64_t columns) {
  transpose_padded(to, from, rows, columns, columns);
}

inline void pack(PanelSource from, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  if (from.row == 1 && from.column != 1) {
    char* const source = reinterpret_cast<char*>(const_cast<float*>(from.data));
    return transpose_padded({reinterpret_cast<char*>(to), pitch * 4, 4},
                            {source, 4, from.column * 4}, rows, columns, pitch);
  }
  for (int64_t row = 0; row < rows; ++row, to += pitch) {
    const float* const source = from.data + row * from.row;
    int64_t at = 0;
    if (from.column == 1) {
      for (; at + kLanes <= columns; at += kLanes) {
        __builtin_prefetch(source + 8 * from.row + at);
        store(to + at, load(source + at));
      }
    }
    for (int64_t rest = at; rest < pitch; rest += kLanes) store(to + rest, splat(0));
    for (; at < columns; ++at) std::memcpy(to + at, source + at * from.column, sizeof(float));
  }
}

}  // namespace tenon::cpu
