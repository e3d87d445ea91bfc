// The two products of attention for a few queries, as in decoding. They read a cache of any float
// type where it lies, once for each kQueriesAtOnce queries.
#pragma once

#include "backends/cpu/kernels/lanes.h"
#include "backends/cpu/kernels/shuffles.h"

namespace tenon::cpu {

// Where there are fewer, the last is repeated and not stored.
inline constexpr int kQueriesAtOnce = 4;

// Lane i is the sum of the lanes of vector i.
template <int kCount = kLanes>
TENON_INLINE Packet sums_of_vectors(const Packet* vectors) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    const Packet a = sums_of_vectors<kCount / 2>(vectors);
    const Packet b = sums_of_vectors<kCount / 2>(vectors + kCount / 2);
    return alternate_lanes<0>(a, b) + alternate_lanes<1>(a, b);
  }
}

template <class T>
[[gnu::flatten]] void score_keys_of(const CacheProduct& job, int64_t first_query) {
  constexpr int kKeys = kLanes / kQueriesAtOnce;
  const int64_t queries = lesser(kQueriesAtOnce, job.queries - first_query);
  const int64_t positions = job.positions, size = job.size, ahead = job.upcoming - job.cache;
  const float* left[kQueriesAtOnce];
  for (int i = 0; i < kQueriesAtOnce; ++i) {
    left[i] = job.left + (first_query + lesser(i, queries - 1)) * job.left_pitch;
  }
  for (int64_t first = 0; first < positions; first += kKeys) {
    const int64_t count = lesser(kKeys, positions - first);
    Packet sums[kLanes] = {};
    for (int64_t at = 0; at < size; at += kLanes) {
      TENON_UNROLL
      for (int j = 0; j < kKeys; ++j) {
        const char* const from =
            job.cache + (first + lesser(j, count - 1)) * job.cache_pitch + at * sizeof(T);
        __builtin_prefetch(from + ahead);
        const Packet key = load_floats<T>(from, kLanes);
        TENON_UNROLL
        for (int i = 0; i < kQueriesAtOnce; ++i) {
          sums[i * kKeys + j] = pmadd(load(left[i] + at), key, sums[i * kKeys + j]);
        }
      }
    }
    alignas(64) float scores[kQueriesAtOnce][kKeys];
    store(scores[0], sums_of_vectors(sums));
    for (int64_t i = 0; i < queries; ++i) {
      float* const to = job.result + (first_query + i) * job.result_pitch + first;
      if (count == kKeys) {
        std::memcpy(to, scores[i], sizeof scores[i]);
      } else {
        store(to, load(scores[i], count), count);
      }
    }
  }
}

template <class T>
[[gnu::flatten]] void mix_values_of(const CacheProduct& job, int64_t first_query) {
  const int64_t queries = lesser(kQueriesAtOnce, job.queries - first_query);
  const int64_t positions = job.positions, pitch = job.cache_pitch,
                ahead = job.upcoming - job.cache;
  const float* left[kQueriesAtOnce];
  for (int i = 0; i < kQueriesAtOnce; ++i) {
    left[i] = job.left + (first_query + lesser(i, queries - 1)) * job.left_pitch;
  }
  for (int64_t column = 0; column < job.size; column += kPanel) {
    const int64_t vectors = lesser(kPanel, job.size - column) / kLanes;
    Packet sums[kQueriesAtOnce][kPanelVectors] = {};
    const char* row = job.cache + column * sizeof(T);
    for (int64_t k = 0; k < positions; ++k, row += pitch) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const char* const from = row + lesser(v, vectors - 1) * kLanes * sizeof(T);
        if (v * kLanes * sizeof(T) % kCacheLine == 0) __builtin_prefetch(from + ahead);
        const Packet value = load_floats<T>(from, kLanes);
        TENON_UNROLL
        for (int i = 0; i < kQueriesAtOnce; ++i)
          sums[i][v] = pmadd(splat(left[i][k]), value, sums[i][v]);
      }
    }
    TENON_UNROLL
    for (int i = 0; i < kQueriesAtOnce; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        if (i >= queries || v >= vectors) continue;
        float* const to = job.result + (first_query + i) * job.result_pitch + column + v * kLanes;
        store(to, load(to) + sums[i][v]);
      }
    }
  }
}

template <class Visit>
TENON_INLINE void for_each_group_of_queries(const CacheProduct& job, Visit visit) {
  for (int64_t first = 0; first < job.queries; first += kQueriesAtOnce) {
    if (job.element == Element::kFloat16) {
      visit(Float16(), first);
    } else if (job.element == Element::kBfloat16) {
      visit(Bfloat16(), first);
    } else {
      visit(float(), first);
    }
  }
}

inline void score_keys(const CacheProduct& job) {
  for_each_group_of_queries(job, [&]<class T>(T, int64_t first) { score_keys_of<T>(job, first); });
}

inline void mix_values(const CacheProduct& job) {
  for_each_group_of_queries(job, [&]<class T>(T, int64_t first) { mix_values_of<T>(job, first); });
}

}  // namespace tenon::cpu
