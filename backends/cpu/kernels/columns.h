// Softmax down the columns of a matrix, for an axis that is short or is not the innermost.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// One vector of columns. As along a row, the logarithm leaves one maximum out of its sum.
template <bool kIsLog>
TENON_INLINE void softmax_vector(const float* x, float* y, int64_t pitch, int64_t rows,
                                 int64_t lanes) {
  const int64_t end = rows * pitch;
  // A NaN need not reach the maximum: it spoils the sum.
  Packet most = splat(-INFINITY), total = splat(0), maxima = splat(0);
  for (int64_t at = 0; at < end; at += pitch) most = at_least(most, load(x + at, lanes));
  for (int64_t at = 0; at < end; at += pitch) {
    const Packet shifted = load(x + at, lanes) - most, weight = exp_of_nonpositive(shifted);
    if (kIsLog) {
      total += shifted == 0 ? splat(0) : weight;
      maxima += shifted == 0 ? splat(1) : splat(0);
    } else {
      total += weight;
    }
    store(y + at, kIsLog ? shifted : weight, lanes);
  }
  const Packet term = kIsLog ? packets::plog1p(total + (maxima - 1)) : 1 / total;
  for (int64_t at = 0; at < end; at += pitch) {
    const Packet part = load(y + at, lanes);
    store(y + at, kIsLog ? part - term : part * term, lanes);
  }
}

template <bool kIsLog>
[[gnu::flatten]] void softmax_columns(const float* x, float* y, int64_t pitch, int64_t rows,
                                      int64_t columns) {
  for (int64_t at = 0; at < columns; at += kLanes) {
    softmax_vector<kIsLog>(x + at, y + at, pitch, rows, lesser(kLanes, columns - at));
  }
}

}  // namespace tenon::cpu
