// The rotation of rotary position embedding.
#pragma once

#include "backends/cpu/kernels/shuffles.h"

namespace tenon::cpu {

[[gnu::flatten]] inline void rotate(const float* x, const float* cosines, const float* sines,
                                    float* y, int64_t pairs, bool interleaved) {
  for_each_vector(pairs, [&](int64_t at, int64_t count) {
    const Packet cosine = load(cosines + at, count), sine = load(sines + at, count);
    if (!interleaved) {
      const Packet a = load(x + at, count), b = load(x + pairs + at, count);
      store(y + at, a * cosine - b * sine, count);
      store(y + pairs + at, a * sine + b * cosine, count);
      return;
    }
    const int64_t low_count = lesser(2 * count, kLanes), high_count = 2 * count - low_count;
    const Packet low = load(x + 2 * at, low_count), high = load(x + 2 * at + low_count, high_count);
    const Packet a = alternate_lanes<0>(low, high), b = alternate_lanes<1>(low, high);
    const Packet first = a * cosine - b * sine, second = a * sine + b * cosine;
    store(y + 2 * at, woven_lanes<0>(first, second), low_count);
    store(y + 2 * at + low_count, woven_lanes<kLanes / 2>(first, second), high_count);
  });
}

}  // namespace tenon::cpu
