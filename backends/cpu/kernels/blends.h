// Weighted sums and maxima of whole rows: resampling, and windows over an image of few channels.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

// `kVectors` of one row of the result, of which the last has `lanes`.
template <Fold kFold, int kVectors>
TENON_INLINE void blend_vectors(const Blend& job, int64_t row, int64_t at, int64_t lanes) {
  const auto lanes_of = [&](int v) { return v + 1 < kVectors ? kLanes : lanes; };
  Packet totals[kVectors];
  TENON_UNROLL
  for (Packet& total : totals) total = splat(kFold == Fold::kMax ? -INFINITY : 0);
  const char* index_at = job.indices.data + row * job.indices.row;
  const char* weight_at = job.weights.data + row * job.weights.row;
  for (int64_t term = 0; term < job.terms;
       ++term, index_at += job.indices.column, weight_at += job.weights.column) {
    uint64_t index;
    std::memcpy(&index, index_at, sizeof index);
    if (index >= static_cast<uint64_t>(job.extent)) continue;
    const float* const from = job.x + index * job.pitch + at;
    const auto weight = Packet(splat_word(weight_at));
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Packet x = load(from + v * kLanes, lanes_of(v));
      totals[v] = kFold == Fold::kMax ? maximum(totals[v], x) : pmadd(x, weight, totals[v]);
    }
  }
  float* const out = job.out + row * job.out_pitch + at;
  TENON_UNROLL
  for (int v = 0; v < kVectors; ++v) store(out + v * kLanes, totals[v], lanes_of(v));
}

template <Fold kFold>
[[gnu::flatten]] void blend_with(const Blend job) {
  for (int64_t row = 0; row < job.rows; ++row) {
    int64_t at = 0;
    for (; at + 8 * kLanes <= job.length; at += 8 * kLanes) {
      blend_vectors<kFold, 8>(job, row, at, kLanes);
    }
    for (; at + kLanes < job.length; at += 2 * kLanes) {
      blend_vectors<kFold, 2>(job, row, at, lesser(kLanes, job.length - at - kLanes));
    }
    if (at < job.length) blend_vectors<kFold, 1>(job, row, at, job.length - at);
  }
}

inline void blend(const Blend& job) {
  job.fold == Fold::kMax ? blend_with<Fold::kMax>(job) : blend_with<Fold::kSum>(job);
}

}  // namespace tenon::cpu
