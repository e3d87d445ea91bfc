// Kernels for the gradients of softmax, the norms, depthwise convolution and pooling.
#pragma once

#include "backends/cpu/kernels/rows.h"

namespace tenon::cpu {

[[gnu::flatten]] inline void softmax_gradient(const float* weights, const uint8_t* visible,
                                              float scale, float* cotangent, int64_t count) {
  const float mean = sum_of(count, [&](int64_t at, int64_t n) {
    return load(weights + at, n) * load(cotangent + at, n);
  });
  for_each_vector(count, [&](int64_t at, int64_t n) {
    Packet part = (load(cotangent + at, n) - mean) * load(weights + at, n);
    if (visible) part = Words(load_lanes(visible + at, n)) != 0 ? part : splat(0);
    store(cotangent + at, part * scale, n);
  });
}

[[gnu::flatten]] inline void norm_gradient(const float* x, const float* scale,
                                           const float* cotangent, float epsilon, bool is_centred,
                                           float* y, int64_t count) {
  const float share = 1.f / static_cast<float>(count);
  const auto mean_of = [&](auto term) { return sum_of(count, term) * share; };
  const auto scaled = [&](int64_t at, int64_t n) {
    return load(cotangent + at, n) * load(scale + at, n);
  };
  float coarse = 0, fine = 0, shift = 0;
  if (is_centred) {
    coarse = mean_of([&](int64_t at, int64_t n) { return load(x + at, n); });
    fine = mean_of([&](int64_t at, int64_t n) { return load(x + at, n) - coarse; });
    shift = mean_of(scaled);
  }
  const auto centred = [&](int64_t at, int64_t n) { return load(x + at, n) - coarse - fine; };
  const float variance =
      mean_of([&](int64_t at, int64_t n) { return centred(at, n) * centred(at, n); });
  const float factor = 1 / std::sqrt(variance + epsilon);
  const float along =
      mean_of([&](int64_t at, int64_t n) { return scaled(at, n) * (centred(at, n) * factor); });
  for_each_vector(count, [&](int64_t at, int64_t n) {
    store(y + at, (scaled(at, n) - centred(at, n) * factor * along - shift) * factor, n);
  });
}

[[gnu::flatten]] inline void pack_pixels(const PixelColumns& job, float* to, int64_t pitch) {
  const auto pixel = [&](int64_t i) { return job.pixels[i * job.step] + job.offset; };
  for (int64_t i = 0; i < job.count; i += 1 + job.are_paired, to += pitch) {
    for_each_vector(job.columns, [&](int64_t at, int64_t n) {
      if (!job.are_paired) return store(to + at, load_floats<float>(pixel(i) + 4 * at, n), n);
      const auto bits = [&](int64_t row) {
        return UnsignedWords(load_floats<Bfloat16>(pixel(row) + 2 * at, n));
      };
      store(to + at, Packet(bits(i) >> 16 | (i + 1 < job.count ? bits(i + 1) : UnsignedWords{})),
            n);
    });
  }
}

[[gnu::flatten]] inline void correlate_channels(const WindowCotangents& job, float* sums,
                                                int64_t pitch) {
  constexpr int kTaps = 3;  // At once, so that no sum waits for its last term.
  for_each_vector(job.channels, [&](int64_t at, int64_t n) {
    for (int64_t tap = 0; tap < job.taps; tap += kTaps) {
      const int64_t count = lesser(kTaps, job.taps - tap);
      Packet totals[kTaps] = {};
      for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
        const Packet given = load(job.cotangent + pixel * job.pitch + at, n);
        const float* const* const window = job.windows + pixel * job.taps + tap;
        TENON_UNROLL
        for (int i = 0; i < kTaps; ++i) {
          if (i < count) totals[i] = pmadd(load(window[i] + job.offset + at, n), given, totals[i]);
        }
      }
      TENON_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        float* const sum = sums + (tap + i) * pitch + at;
        if (i < count) store(sum, load(sum, n) + totals[i], n);
      }
    }
  });
}

[[gnu::flatten]] inline void route_to_greatest(const WindowCotangents& job, const float* padding,
                                               const float* image, float* result) {
  for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
    const float* const* const window = job.windows + pixel * job.taps;
    for_each_vector(job.channels, [&](int64_t at, int64_t n) {
      Packet most = load(window[0] + job.offset + at, n);
      Words chosen = {};
      for (int32_t tap = 1; tap < job.taps; ++tap) {
        const Packet x = load(window[tap] + job.offset + at, n);
        const Words wins = ~(x <= most) & (most == most);
        most = wins ? x : most;
        chosen = wins ? Words{} + tap : chosen;
      }
      const Packet given = load(job.cotangent + pixel * job.pitch + at, n);
      for (int32_t tap = 0; tap < job.taps; ++tap) {
        if (window[tap] == padding) continue;
        float* const sum = result + (window[tap] - image) + job.offset + at;
        store(sum, load(sum, n) + (chosen == tap ? given : splat(0)), n);
      }
    });
  }
}

}  // namespace tenon::cpu
