// Products with weights that are stored in 16, 8 or 4 bits.
#pragma once

#include "backends/cpu/kernels/products.h"

namespace tenon::cpu {

template <int kWeightBits, bool kWithZeros>
struct Narrow {
  static constexpr int kBits = kWeightBits, kPerWord = 32 / kBits;
  static constexpr bool kHasScales = kBits != 16, kHasZeros = kWithZeros;
  static constexpr int kHeader = (kHasScales + kHasZeros) * kPanel;

  // The weights at one position of their words, before the scale.
  TENON_INLINE static Packet unpack(Words words, int position, const float* zeros) {
    if (kBits == 16) return Packet(position == 0 ? words << 16 : words & ~0xffff);
    const Packet level = to_floats(words << (32 - kBits * (position + 1)) >> (32 - kBits));
    return kHasZeros ? level - load(zeros) : level;
  }
};

template <class Visit>
TENON_INLINE void with_format(NarrowFormat format, Visit visit) {
  if (format.bits == 16) return visit(Narrow<16, false>());
  if (format.bits == 8)
    return format.has_zeros ? visit(Narrow<8, true>()) : visit(Narrow<8, false>());
  return format.has_zeros ? visit(Narrow<4, true>()) : visit(Narrow<4, false>());
}

TENON_INLINE void fetch_ahead(const float* at, int vector) {
  if (vector * sizeof(Packet) % kCacheLine == 0) __builtin_prefetch(at + vector * kLanes + 1024);
}

template <class Format>
void widen_blocks(const float* from, int64_t block, int64_t depth, float* to) {
  for (int64_t start = 0; start < depth; start += block) {
    const float *const scales = from, *const zeros = from + kPanel;
    from += Format::kHeader;
    for (int64_t k = 0; k < block;
         k += Format::kPerWord, from += kPanel, to += Format::kPerWord * kPanel) {
      for (int at = 0; at < kPanel; at += kLanes) {
        fetch_ahead(from + at, 0);
        const Words words = load_words(from + at);
        const Packet scale = Format::kHasScales ? load(scales + at) : splat(1);
        TENON_UNROLL
        for (int i = 0; i < Format::kPerWord; ++i) {
          store(to + i * kPanel + at, Format::unpack(words, i, zeros + at) * scale);
        }
      }
    }
  }
}

inline void widen(NarrowFormat format, const void* panel, int64_t depth, float* to) {
  with_format(format, [&]<class Format>(Format) {
    widen_blocks<Format>(static_cast<const float*>(panel), format.block, depth, to);
  });
}

template <class Format, int kRows>
[[gnu::flatten]] void multiply_narrow_tile(const PanelProduct& job, int64_t block, int64_t row,
                                           Packet (*out)[kPanelVectors]) {
  // A single row splits its sums in two, so that none waits for the last result.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  Packet totals[kRows][kPanelVectors] = {};
  const float *b = job.b, *a = job.a + row * job.a_pitch;
  const int64_t a_pitch = job.a_pitch;
  for (int64_t start = 0; start < job.depth; start += block) {
    const float *const scales = b, *const zeros = b + kPanel;
    for (int v = 0; v < Format::kHeader / kLanes; ++v) fetch_ahead(b, v);
    b += Format::kHeader;
    Packet sums[kChains][kRows][kPanelVectors] = {};
    for (int64_t k = 0; k < block; k += Format::kPerWord, a += Format::kPerWord, b += kPanel) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        fetch_ahead(b, v);
        const Words words = load_words(b + v * kLanes);
        TENON_UNROLL
        for (int position = 0; position < Format::kPerWord; ++position) {
          const Packet weights = Format::unpack(words, position, zeros + v * kLanes);
          TENON_UNROLL
          for (int i = 0; i < kRows; ++i) {
            Packet& sum = sums[position % kChains][i][v];
            sum = pmadd(splat(a[i * a_pitch + position]), weights, sum);
          }
        }
      }
    }
    TENON_UNROLL
    for (int i = 0; i < kRows; ++i) {
      TENON_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const Packet sum = kChains == 1 ? sums[0][i][v] : sums[0][i][v] + sums[kChains - 1][i][v];
        totals[i][v] =
            pmadd(sum, Format::kHasScales ? load(scales + v * kLanes) : splat(1), totals[i][v]);
      }
    }
  }
  std::memcpy(out, totals, sizeof totals);
}

// The panel's last vectors may lie wholly past the columns.
inline void finish_row(const PanelProduct& job, int64_t row, const Packet* sums) {
  for_each_vector(job.columns, [&](int64_t at, int64_t lanes) {
    Packet sum = sums[at / kLanes];
    if (job.bias) sum += load(job.bias + at, lanes);
    if (job.addend) sum += load(job.addend + row * job.addend_pitch + at, lanes);
    store(job.c + row * job.c_pitch + at, job.relu ? at_least(sum, splat(0)) : sum, lanes);
  });
}

inline void multiply_narrow(NarrowFormat format, const PanelProduct& job) {
  for (int64_t row = 0; row < job.rows; row += 2) {
    const bool is_pair = row + 1 < job.rows;
    Packet sums[2][kPanelVectors];
    with_format(format, [&]<class Format>(Format) {
      (is_pair ? multiply_narrow_tile<Format, 2>
               : multiply_narrow_tile<Format, 1>)(job, format.block, row, sums);
    });
    for (int i = 0; i <= is_pair; ++i) finish_row(job, row + i, sums[i]);
  }
}

}  // namespace tenon::cpu
