// Transposes, and the packing of panels.
#pragma once

#include "backends/cpu/kernels/lanes.h"

namespace tenon::cpu {

using Square = packets::PacketBlock<Packet, kLanes>;

// Reads `columns` runs of `rows` elements, and writes `rows` runs of `written` lanes.
template <class T>
TENON_INLINE void transpose_square(char* to, int64_t to_step, const char* from, int64_t from_step,
                                   int64_t rows, int64_t columns, int64_t written) {
  Square square;
  TENON_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    square.packet[i] = i < columns ? load_floats<T>(from + i * from_step, rows) : splat(0);
  }
  packets::ptranspose(square);
  TENON_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i < rows) store(reinterpret_cast<float*>(to + i * to_step), square.packet[i], written);
  }
}

// Writes zeros from `columns` up to `width`.
template <class T>
[[gnu::flatten]] void transpose_padded(Lines to, Lines from, int64_t rows, int64_t columns,
                                       int64_t width) {
  for (int64_t column = 0; column < width; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      char* const target = to.data + row * to.row + column * 4;
      const char* const source = from.data + column * from.column + row * sizeof(T);
      if (row + kLanes <= rows && column + kLanes <= columns) {
        transpose_square<T>(target, to.row, source, from.column, kLanes, kLanes, kLanes);
      } else {
        transpose_square<T>(target, to.row, source, from.column, lesser(kLanes, rows - row),
                            columns - column, lesser(kLanes, width - column));
      }
    }
  }
}

inline void transpose(Lines to, Lines from, int64_t rows, int64_t columns) {
  transpose_padded<float>(to, from, rows, columns, columns);
}

// 16 runs of 16 bytes, by four rounds of interleaving.
inline void transpose_byte_square(char* to, int64_t to_step, const char* from, int64_t from_step) {
  constexpr int kSide = 16;
  using Run [[gnu::vector_size(kSide)]] = uint8_t;
  Run runs[kSide], woven[kSide];
  TENON_UNROLL
  for (int i = 0; i < kSide; ++i) std::memcpy(&runs[i], from + i * from_step, kSide);
  TENON_UNROLL
  for (int round = 0; round < 4; ++round) {
    TENON_UNROLL
    for (int i = 0; i < kSide / 2; ++i) {
      const Run a = runs[i], b = runs[i + kSide / 2];
      woven[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      woven[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                                 14, 30, 15, 31);
    }
    TENON_UNROLL
    for (int i = 0; i < kSide; ++i) runs[i] = woven[i];
  }
  TENON_UNROLL
  for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_step, &runs[i], kSide);
}

// The last square of each side overlaps the one before.
inline void transpose_bytes(Lines to, Lines from, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; i += 16) {
    for (int64_t j = 0; j < columns; j += 16) {
      const int64_t row = lesser(i, rows - 16), column = lesser(j, columns - 16);
      transpose_byte_square(to.data + row * to.row + column, to.row,
                            from.data + column * from.column + row, from.column);
    }
  }
}

// The elements of a row that begin at `from`, whatever their step.
template <class T>
TENON_INLINE Packet gather_lanes(const char* from, int64_t step, int64_t count) {
  if (step == sizeof(T)) return load_lanes(reinterpret_cast<const T*>(from), count);
  T gathered[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) std::memcpy(gathered + i, from + i * step, sizeof(T));
  return load_lanes(gathered, kLanes);
}

template <class T>
void pack_floats(Lines from, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  if (from.row == sizeof(T) && from.column != sizeof(T)) {
    return transpose_padded<T>({reinterpret_cast<char*>(to), pitch * 4, 4}, from, rows, columns,
                               pitch);
  }
  for (int64_t row = 0; row < rows; ++row, to += pitch, from.data += from.row) {
    for_each_vector(columns, [&](int64_t at, int64_t lanes) {
      __builtin_prefetch(from.data + 8 * from.row + at * sizeof(T));
      store(to + at, gather_lanes<T>(from.data + at * from.column, from.column, lanes));
    });
    for (int64_t at = pitch - kLanes; at >= columns; at -= kLanes) store(to + at, splat(0));
  }
}

inline void pack(Lines from, Element element, int64_t rows, int64_t columns, float* to,
                 int64_t pitch) {
  if (element == Element::kFloat16) return pack_floats<Float16>(from, rows, columns, to, pitch);
  if (element == Element::kBfloat16) return pack_floats<Bfloat16>(from, rows, columns, to, pitch);
  pack_floats<float>(from, rows, columns, to, pitch);
}

inline void pair_rows(const float* from, int64_t rows, int64_t pitch, float* to) {
  for (int64_t row = 0; row < rows; row += 2, from += 2 * pitch, to += pitch) {
    for (int64_t at = 0; at < pitch; at += kLanes) {
      const Packet second = row + 1 < rows ? load(from + pitch + at) : splat(0);
      store(to + at, Packet(rounded_to_bfloat16(load(from + at)) >> 16 |
                            (rounded_to_bfloat16(second) & 0xffff0000)));
    }
  }
}

// `kIsForShorts` asks for the order of WideningDot.
template <bool kIsForShorts>
void pack_bytes(Lines from, uint8_t flip, int64_t rows, int64_t columns, float* to, int64_t pitch,
                int32_t* sums) {
  constexpr int kPlaces[4] = {0, kIsForShorts ? 2 : 1, kIsForShorts ? 1 : 2, 3};
  for (int64_t at = 0; at < pitch; at += kLanes) {
    const int64_t lanes = lesser(kLanes, columns - lesser(columns, at));
    const Words flips = first_lanes(lanes) & flip;
    Words total = load_words(sums + at);
    for (int64_t row = 0; row < rows; row += 4) {
      UnsignedWords words = {};
      for (int i = 0; i < lesser(4, rows - row); ++i) {
        const char* const source = from.data + (row + i) * from.row + at * from.column;
        const auto bytes =
            UnsignedWords(Words(gather_lanes<uint8_t>(source, from.column, lanes)) ^ flips);
        words |= bytes << 8 * kPlaces[i];
        total += Words(bytes << 24) >> 24;
      }
      store(to + row / 4 * pitch + at, Packet(words));
    }
    store(reinterpret_cast<float*>(sums + at), Packet(total));
  }
}

}  // namespace tenon::cpu
