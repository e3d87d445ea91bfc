// Kernels that fold or normalise a row.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/lanes.h"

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

[[gnu::flatten]] inline int64_t find_reaching(const float* x, int64_t count, float sign,
                                              float bound) {
  const auto reaching = [&](Packet part) { return sign_bits(~(part * sign < bound)); };
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    if (const unsigned found = reaching(load(x + at))) return at + __builtin_ctz(found);
  }
  return at + __builtin_ctz(reaching(load(x + at, count - at)) | 1u << (count - at));
}

template <Subnormals kSubnormals>
[[gnu::flatten]] float exponentiate(const Scores& scores, float* y, int64_t count) {
  const auto score = [scores, y](int64_t at, int64_t lanes) {
    Packet z = load(scores.x + at, lanes) * scores.scale;
    if (scores.visible) z = Words(load_lanes(scores.visible + at, lanes)) != 0 ? z : splat(0);
    if (scores.bias) z += load(scores.bias + at, lanes);
    store(y + at, z, lanes);
    return z;
  };
  // A NaN need not reach the maximum: it spoils the sum.
  const float most = packets::predux_max(fold_vectors(
      count, splat(-INFINITY), score, [](Packet a, Packet b) { return at_least(a, b); }));
  const Packet base = splat(most == -INFINITY ? 0 : most);
  return sum_of(count, [&](int64_t at, int64_t lanes) {
    const Packet weight = exp_of_nonpositive<kSubnormals>(load(y + at, lanes) - base);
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
  float log_sum = std::log(sum_of(
      count, [&](int64_t at, int64_t n) { return exp_of_nonpositive(load(x + at, n) - most); }));
  if (log_sum < 0x1p-6f) {  // The maximum's own 1 has drowned the others, so they are summed alone.
    log_sum = std::log1p(sum_of(count, [&](int64_t at, int64_t n) {
      const Packet shifted = load(x + at, n) - most;
      return shifted < 0 ? exp_of_nonpositive(shifted) : splat(0);
    }));
  }
  for_each_vector(
      count, [&](int64_t at, int64_t n) { store(y + at, load(x + at, n) - most - log_sum, n); });
}

TENON_INLINE void normalise_row(const float* x, const float* scale, const float* bias,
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

// The same for several short rows, each of which would otherwise wait for its sums in turn.
template <int kRows>
TENON_INLINE void normalise_together(const float* x, int64_t pitch, const float* scale,
                                     const float* bias, float epsilon, float* y, int64_t count) {
  const float share = 1.f / static_cast<float>(count);
  const auto take_means = [&](float(&means)[kRows], auto term) {
    Packet sums[kRows] = {};
    for_each_vector(count, [&](int64_t at, int64_t n) {
      TENON_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Packet part = term(i, load(x + i * pitch + at, n));
        sums[i] += n == kLanes ? part : Packet(Words(part) & first_lanes(n));
      }
    });
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) means[i] = packets::predux(sums[i]) * share;
  };
  float coarse[kRows] = {}, fine[kRows] = {}, factors[kRows];
  if (bias) {
    take_means(coarse, [](int, Packet part) { return part; });
    take_means(fine, [&](int i, Packet part) { return part - coarse[i]; });
  }
  const auto centred = [&](int i, Packet part) { return part - coarse[i] - fine[i]; };
  take_means(factors, [&](int i, Packet part) { return centred(i, part) * centred(i, part); });
  TENON_UNROLL
  for (float& factor : factors) factor = 1 / std::sqrt(factor + epsilon);
  for_each_vector(count, [&](int64_t at, int64_t n) {
    const Packet scales = load(scale + at, n), biases = bias ? load(bias + at, n) : -splat(0);
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Packet normal = centred(i, load(x + i * pitch + at, n)) * factors[i];
      store(y + i * count + at, pmadd(normal, scales, biases), n);
    }
  });
}

// A row's result does not depend on the rows beside it.
[[gnu::flatten]] inline void normalise(const float* x, int64_t pitch, const float* scale,
                                       const float* bias, float epsilon, float* y, int64_t rows,
                                       int64_t count) {
  constexpr int kTogether = 4;
  const bool is_short = count <= 16 * kLanes;
  for (; is_short && rows >= kTogether;
       rows -= kTogether, x += kTogether * pitch, y += kTogether * count)
    normalise_together<kTogether>(x, pitch, scale, bias, epsilon, y, count);
  for (; rows > 0; --rows, x += pitch, y += count) {
    if (is_short) {
      normalise_together<1>(x, pitch, scale, bias, epsilon, y, count);
    } else {
      normalise_row(x, scale, bias, epsilon, y, count);
    }
  }
}

}  // namespace tenon::cpu
