// The three transforms of Winograd's method for 3×3 filters, with channels innermost.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// Along one axis, for `kSide` results. Each function takes its operands in `x` and leaves its
// results there.
template <int kSide>
struct WinogradLine;

// At the points 0, 1, -1 and infinity.
template <>
struct WinogradLine<2> {
  TENON_INLINE static void filter(Packet (&x)[4]) {
    const Packet even = (x[0] + x[2]) * 0.5f, odd = x[1] * 0.5f;
    x[3] = x[2];
    x[1] = even + odd;
    x[2] = even - odd;
  }
  TENON_INLINE static void image(Packet (&x)[4]) {
    const Packet second = x[1], third = x[2];
    x[0] -= third;
    x[1] = third + second;
    x[2] = third - second;
    x[3] -= second;
  }
  TENON_INLINE static void sums(Packet (&x)[4]) {
    x[0] += x[1] + x[2];
    x[1] = x[1] - x[2] + x[3];
  }
};

// At 0, ±a, ±b and infinity. These lose fewer digits than ±1 and ±2, and their powers are exact.
template <>
struct WinogradLine<4> {
  static constexpr float kA = 0.625f, kB = 1.5f, kAA = kA * kA, kBB = kB * kB;

  TENON_INLINE static void filter(Packet (&x)[6]) {
    const Packet first = x[0], second = x[1], third = x[2];
    const auto at = [&](float point, float other) {
      return (first + (second + third * point) * point) /
             (2 * point * point * (point * point - other * other));
    };
    x[0] = first / (kAA * kBB);
    x[1] = at(kA, kB);
    x[2] = at(-kA, kB);
    x[3] = at(kB, kA);
    x[4] = at(-kB, kA);
    x[5] = third;
  }
  TENON_INLINE static void image(Packet (&x)[6]) {
    const Packet even_a = plus(x[4], -kBB, x[2]), odd_a = plus(x[3], -kBB, x[1]);
    const Packet even_b = plus(x[4], -kAA, x[2]), odd_b = plus(x[3], -kAA, x[1]);
    x[0] = plus(plus(x[4], -kAA - kBB, x[2]), kAA * kBB, x[0]);
    x[5] = plus(plus(x[5], -kAA - kBB, x[3]), kAA * kBB, x[1]);
    x[1] = plus(even_a, kA, odd_a);
    x[2] = plus(even_a, -kA, odd_a);
    x[3] = plus(even_b, kB, odd_b);
    x[4] = plus(even_b, -kB, odd_b);
  }
  TENON_INLINE static void sums(Packet (&x)[6]) {
    const Packet even_a = x[1] + x[2], odd_a = x[1] - x[2];
    const Packet even_b = x[3] + x[4], odd_b = x[3] - x[4];
    x[0] += even_a + even_b;
    x[1] = plus(odd_a * kA, kB, odd_b);
    x[2] = plus(even_a * kAA, kBB, even_b);
    x[3] = plus(plus(x[5], kAA * kA, odd_a), kBB * kB, odd_b);
  }

  TENON_INLINE static Packet plus(Packet x, float factor, Packet y) {
    return pmadd(splat(factor), y, x);
  }
};

// Applies `line` down the columns of a square of side `kFrom`, and then along its rows, which gives
// one of side `kTo`.
template <int kPoints, int kFrom, int kTo, class Line, class Read, class Write>
TENON_INLINE void transform_square(Line line, Read read, Write write) {
  Packet square[kTo][kPoints] = {};
  TENON_UNROLL
  for (int j = 0; j < kFrom; ++j) {
    Packet column[kPoints] = {};
    TENON_UNROLL
    for (int i = 0; i < kFrom; ++i) column[i] = read(i, j);
    line(column);
    TENON_UNROLL
    for (int i = 0; i < kTo; ++i) square[i][j] = column[i];
  }
  TENON_UNROLL
  for (int i = 0; i < kTo; ++i) {
    line(square[i]);
    TENON_UNROLL
    for (int j = 0; j < kTo; ++j) write(i, j, square[i][j]);
  }
}

template <int kSide>
[[gnu::flatten]] void transform_filters(const float* taps, int64_t count, float* to,
                                        int64_t pitch) {
  constexpr int kPoints = kSide + 2;
  for (int64_t at = 0; at < count; at += kLanes) {
    transform_square<kPoints, 3, kPoints>(
        [](auto& x) { WinogradLine<kSide>::filter(x); },
        [&](int i, int j) { return load(taps + (i * 3 + j) * count + at); },
        [&](int i, int j, Packet x) { store(to + (i * kPoints + j) * pitch + at, x); });
  }
}

template <int kSide>
[[gnu::flatten]] void transform_image(const float* const* pixels, int64_t channels, float* to,
                                      int64_t pitch) {
  constexpr int kPoints = kSide + 2;
  for (int64_t at = 0; at < channels; at += kLanes) {
    const int64_t lanes = lesser(kLanes, channels - at);
    float* next = to + at;
    transform_square<kPoints, kPoints, kPoints>(
        [](auto& x) { WinogradLine<kSide>::image(x); },
        [&](int i, int j) { return load(pixels[i * kPoints + j] + at, lanes); },
        [&](int, int, Packet x) {
          store(next, x);
          next += pitch;
        });
  }
}

template <int kSide>
[[gnu::flatten]] void transform_sums(const WinogradTile& given) {
  constexpr int kPoints = kSide + 2;
  const WinogradTile tile = given;
  const InlineStages& stages = tile.inline_stages;
  const Packet low = splat(stages.low), high = splat(stages.high);
  for (int64_t at = 0; at < tile.features; at += kLanes) {
    const int64_t lanes = lesser(kLanes, tile.features - at);
    const Packet bias = stages.bias ? load(stages.bias + at, lanes) : splat(0);
    transform_square<kPoints, kPoints, kSide>(
        [](auto& x) { WinogradLine<kSide>::sums(x); },
        [&](int i, int j) { return load(tile.sums + (i * kPoints + j) * tile.pitch + at, lanes); },
        [&](int i, int j, Packet x) {
          if (i >= tile.height || j >= tile.width) return;
          x += bias;
          if (stages.addend) {
            x += load(stages.addend + (i * tile.image_width + j) * stages.addend_pitch + at, lanes);
          }
          store(tile.out + i * tile.out_row + j * tile.out_pixel + at,
                at_most(at_least(x, low), high), lanes);
        });
  }
}

[[gnu::flatten]] inline void sum_magnitudes(const float* x, int64_t pitch, int64_t rows,
                                            int64_t columns, float* sums) {
  for (int64_t row = 0; row < rows; ++row, x += pitch) {
    Packet total = splat(0);
    for_each_vector(
        columns, [&](int64_t at, int64_t lanes) { total += packets::pabs(load(x + at, lanes)); });
    sums[row] = packets::predux(total);
  }
}

template <int kSide>
constexpr WinogradKernels kWinograd = {.side = kSide,
                                       .transform_filters = transform_filters<kSide>,
                                       .transform_image = transform_image<kSide>,
                                       .transform_sums = transform_sums<kSide>};

}  // namespace tenon::cpu
