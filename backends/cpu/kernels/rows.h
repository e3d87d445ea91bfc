// Kernels that fold or normalise a row.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// Folds `term(position, lanes)` over a row, in four chains so that none waits for the last result.
template <class Term, class Combine>
TENON_INLINE Packet fold_vectors(int64_t count, Packet identity, Term term, Combine combine) {
  Packet chains[4] = {identity, identity, identity, identity};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    TENON_UNROLL
    for (int c = 0; c < 4; ++c) chains[c] = combine(chains[c], term(i + c * kLanes, kLanes));
  }
  for (; i + kLanes <= count; i += kLanes) chains[0] = combine(chains[0], term(i, kLanes));
  if (i < count)
    chains[1] = combine(chains[1], first_lanes(count - i) ? term(i, count - i) : identity);
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

// Stretches are summed in float and their sums in double, so a long row loses no more than a short.
template <class Term>
TENON_INLINE float sum_of(int64_t count, Term term) {
  constexpr int64_t kStretch = 128 * kLanes;
  double total = 0;
  for (int64_t start = 0; start < count; start += kStretch) {
    total += packets::predux(fold_vectors(
        lesser(kStretch, count - start), splat(0),
        [&](int64_t at, int64_t lanes) { return term(start + at, lanes); },
        [](Packet a, Packet b) { return a + b; }));
  }
  return static_cast<float>(total);
}

template <class Term>
TENON_INLINE float maximum_of(int64_t count, Term term) {
  const Packet most =
      fold_vectors(count, splat(-INFINITY), term, [](Packet a, Packet b) { return maximum(a, b); });
  return packets::predux_any(Packet(most != most)) ? NAN : packets::predux_max(most);
}

[[gnu::flatten]] inline float fold(Fold how, const float* x, int64_t count) {
  if (how == Fold::kSum)
    return sum_of(count, [&](int64_t at, int64_t n) { return load(x + at, n); });
  const float sign = how == Fold::kMax ? 1 : -1;
  return sign * maximum_of(count, [&](int64_t at, int64_t n) { return sign * load(x + at, n); });
}

template <class Combine>
TENON_INLINE void fold_windows_with(const WindowFold& job, float identity, Combine combine) {
  const int64_t taps = job.taps, channels = job.channels;
  for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
    const float* const* const window = job.windows + pixel * taps;
    float* const out = job.out + pixel * channels;
    for_each_vector(channels, [&](int64_t at, int64_t lanes) {
      Packet total = splat(identity);
      for (int64_t tap = 0; tap < taps; ++tap) {
        total = combine(total, load(window[tap] + at, lanes), tap * channels + at, lanes);
      }
      store(out + at, total, lanes);
    });
  }
}

[[gnu::flatten]] inline void fold_windows(const WindowFold& job) {
  if (const float* const weights = job.weights) {
    fold_windows_with(job, 0, [&](Packet total, Packet x, int64_t at, int64_t lanes) {
      return pmadd(x, load(weights + at, lanes), total);
    });
  } else if (job.fold == Fold::kSum) {
    fold_windows_with(job, 0, [](Packet total, Packet x, auto...) { return total + x; });
  } else {
    fold_windows_with(job, -INFINITY,
                      [](Packet total, Packet x, auto...) { return maximum(total, x); });
  }
}

[[gnu::flatten]] inline float exponentiate(const float* x, float scale, const float* mask, float* y,
                                           int64_t count) {
  // A NaN need not reach the maximum: it spoils the sum.
  const Packet most = splat(packets::predux_max(fold_vectors(
      count, splat(-INFINITY),
      [&](int64_t at, int64_t lanes) {
        Packet z = load(x + at, lanes) * scale;
        if (mask) z += load(mask + at, lanes);
        store(y + at, z, lanes);
        return z;
      },
      [](Packet a, Packet b) { return at_least(a, b); })));
  return sum_of(count, [&](int64_t at, int64_t lanes) {
    const Packet weight = decay(load(y + at, lanes) - most);
    store(y + at, weight, lanes);
    return weight;
  });
}

[[gnu::flatten]] inline void scale(const float* x, float factor, float* y, int64_t count) {
  for_each_vector(count,
                  [&](int64_t at, int64_t n) { store(y + at, load(x + at, n) * factor, n); });
}

[[gnu::flatten]] inline void log_softmax(const float* x, float* y, int64_t count) {
  const float most = maximum_of(count, [&](int64_t at, int64_t n) { return load(x + at, n); });
  float log_sum =
      std::log(sum_of(count, [&](int64_t at, int64_t n) { return decay(load(x + at, n) - most); }));
  if (log_sum < 0x1p-6f) {  // The maximum's own 1 has drowned the others, so they are summed alone.
    log_sum = std::log1p(sum_of(count, [&](int64_t at, int64_t n) {
      const Packet shifted = load(x + at, n) - most;
      return shifted < 0 ? decay(shifted) : splat(0);
    }));
  }
  for_each_vector(
      count, [&](int64_t at, int64_t n) { store(y + at, load(x + at, n) - most - log_sum, n); });
}

[[gnu::flatten]] inline void normalise(const float* x, const float* scale, const float* bias,
                                       float epsilon, float* y, int64_t count) {
  const float share = 1.f / static_cast<float>(count);
  const auto mean_of = [&](auto term) { return sum_of(count, term) * share; };
  // The mean is kept in two parts, because its rounding matters when it dwarfs the spread.
  float coarse = 0, fine = 0;
  if (bias) {
    coarse = mean_of([&](int64_t at, int64_t n) { return load(x + at, n); });
    fine = mean_of([&](int64_t at, int64_t n) { return load(x + at, n) - coarse; });
  }
  const auto centred = [&](int64_t at, int64_t n) { return load(x + at, n) - coarse - fine; };
  const float variance =
      mean_of([&](int64_t at, int64_t n) { return centred(at, n) * centred(at, n); });
  const float factor = 1 / std::sqrt(variance + epsilon);
  for_each_vector(count, [&](int64_t at, int64_t n) {
    const Packet scaled = centred(at, n) * factor * load(scale + at, n);
    store(y + at, bias ? scaled + load(bias + at, n) : scaled, n);
  });
}

}  // namespace tenon::cpu
