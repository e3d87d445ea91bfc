// Pooling and depthwise convolution, with channels innermost.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/lanes.h"

namespace tenon::cpu {

// Several pixels at once share their weights, and do not wait for each other's sums.
template <class T, int kPixels, class Combine>
TENON_INLINE void fold_pixels(const WindowFold& job, int64_t pixel, float identity,
                              Combine combine) {
  const int64_t taps = job.taps, channels = job.channels;
  const char* const* const windows = job.windows + pixel * taps;
  float* const out = job.out + pixel * channels;
  for_each_vector(channels, [&](int64_t at, int64_t lanes) {
    Packet totals[kPixels];
    TENON_UNROLL
    for (Packet& total : totals) total = splat(identity);
    for (int64_t tap = 0; tap < taps; ++tap) {
      TENON_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        const Packet x = load_floats<T>(windows[i * taps + tap] + at * sizeof(T), lanes);
        totals[i] = combine(totals[i], x, tap * channels + at, lanes);
      }
    }
    if (std::is_integral_v<T> && job.weight_sums) {
      const Packet excess = load(job.weight_sums + at, lanes) * job.zero;
      TENON_UNROLL
      for (Packet& total : totals) total = Packet(__builtin_convertvector(total - excess, Words));
    }
    TENON_UNROLL
    for (int i = 0; i < kPixels; ++i) store(out + i * channels + at, totals[i], lanes);
  });
}

template <class T, class Combine>
TENON_INLINE void fold_windows_with(const WindowFold& job, float identity, Combine combine) {
  constexpr int kTogether = 4;
  int64_t pixel = 0;
  for (; pixel + kTogether <= job.pixels; pixel += kTogether) {
    fold_pixels<T, kTogether>(job, pixel, identity, combine);
  }
  for (; pixel < job.pixels; ++pixel) fold_pixels<T, 1>(job, pixel, identity, combine);
}

template <class T>
[[gnu::flatten]] void fold_windows_of(const WindowFold& job) {
  if (const float* const weights = job.weights) {
    fold_windows_with<T>(job, 0, [&](Packet total, Packet x, int64_t at, int64_t lanes) {
      return pmadd(x, load(weights + at, lanes), total);
    });
  } else if (job.fold == Fold::kSum) {
    fold_windows_with<T>(job, 0, [](Packet total, Packet x, auto...) { return total + x; });
  } else {
    fold_windows_with<T>(job, -INFINITY,
                         [](Packet total, Packet x, auto...) { return maximum(total, x); });
  }
}

inline void fold_windows(const WindowFold& job) {
  if (job.element == Element::kUint8) return fold_windows_of<uint8_t>(job);
  if (job.element == Element::kBfloat16) return fold_windows_of<Bfloat16>(job);
  fold_windows_of<float>(job);
}

}  // namespace tenon::cpu
