// Depthwise 3×3 convolution of bytes, with AVX-512 VNNI. The three rows under the window are woven
// into words, so that one instruction takes in a column of the window for 16 channels.
#pragma once

#include "backends/cpu/kernels/products.h"

namespace tenon::cpu {

#if defined(__AVX512F__)

// Up to 64 channels of the rows under the window.
class ByteColumns {
 public:
  static constexpr int kVectors = 4, kSide = 3;
  struct Column {
    Words words[kVectors];
  };

  TENON_INLINE ByteColumns(const WindowFold& job, int64_t channel, int64_t count)
      : padding_(_mm512_set1_epi8(static_cast<char>(static_cast<int>(job.zero)))),
        length_(job.row_count == 0 ? 0 : job.length),
        step_(job.step) {
    // A row of padding reads no byte of another row.
    for (int64_t i = 0; i < job.row_count; ++i) {
      TENON_UNROLL
      for (int row = 0; row < kSide; ++row) {
        const bool is_own = job.rows[i].tap == row * kSide;
        if (is_own || i == 0) rows_[row] = job.rows[i].data + channel;
        if (is_own) masks_[row] = ~uint64_t{0} >> (64 - count);
      }
    }
  }

  // The fourth byte of each word repeats the third, and has a weight of zero.
  TENON_INLINE Column at(int64_t position) const {
    const auto padding = Words(padding_);
    if (static_cast<uint64_t>(position) >= length_) return {padding, padding, padding, padding};
    // Bytes are woven within quarters of a vector, so they are first dealt out among those.
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const auto row = [&](int i) {
      const __m512i bytes =
          _mm512_mask_loadu_epi8(padding_, masks_[i], rows_[i] + position * step_);
      return _mm512_permutexvar_epi32(order, bytes);
    };
    const __m512i a = row(0), b = row(1), c = row(2);
    const __m512i low = _mm512_unpacklo_epi8(a, b), high = _mm512_unpackhi_epi8(a, b);
    const __m512i last_low = _mm512_unpacklo_epi8(c, c), last_high = _mm512_unpackhi_epi8(c, c);
    return {Words(_mm512_unpacklo_epi16(low, last_low)),
            Words(_mm512_unpackhi_epi16(low, last_low)),
            Words(_mm512_unpacklo_epi16(high, last_high)),
            Words(_mm512_unpackhi_epi16(high, last_high))};
  }

 private:
  const __m512i padding_;
  const uint64_t length_;
  const int64_t step_;
  const char* rows_[kSide] = {};
  uint64_t masks_[kSide] = {};
};

// Calls `write(pixel, sums)` for each pixel, with the channels from `channel` on.
template <class Write>
TENON_INLINE void slide_over_bytes(const WindowFold& job, int64_t channel, int64_t count,
                                   Write write) {
  constexpr int kVectors = ByteColumns::kVectors, kSide = ByteColumns::kSide;
  const float* const packed = job.weights + channel * (kSide + 1);
  Words weights[kSide][kVectors];
  alignas(64) Words starts[kVectors];
  TENON_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    TENON_UNROLL
    for (int tap = 0; tap < kSide; ++tap) {
      weights[tap][v] = load_words(packed + (tap * kVectors + v) * kLanes);
    }
    starts[v] = load_words(packed + (kSide * kVectors + v) * kLanes) * -static_cast<int>(job.zero);
  }
  const ByteColumns image(job, channel, count);
  int64_t position = job.first;
  ByteColumns::Column left = image.at(position), middle = image.at(position + 1);
  for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
    const ByteColumns::Column right = image.at(position + 2);
    Words sums[kVectors];
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = VnniDot::add(starts[v], left.words[v], weights[0][v]);
      sums[v] = VnniDot::add(sums[v], middle.words[v], weights[1][v]);
      sums[v] = VnniDot::add(sums[v], right.words[v], weights[2][v]);
    }
    write(pixel, sums);
    position += job.stride;
    if (job.stride == 1) {
      left = middle;
      middle = right;
    } else {
      left = right;
      middle = image.at(position + 1);
    }
  }
}

[[gnu::flatten]] inline void convolve_bytes(const WindowFold& given, const Finish& finish,
                                            int64_t first_pixel) {
  constexpr int kVectors = ByteColumns::kVectors;
  const WindowFold job = given;
  const bool requantises = only_requantises(finish);
  for (int64_t channel = 0; channel < job.channels; channel += kVectors * kLanes) {
    const int64_t count = lesser(kVectors * kLanes, job.channels - channel);
    if (!requantises) {
      slide_over_bytes(job, channel, count, [&](int64_t pixel, const Words(&sums)[kVectors]) {
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          store(job.out + pixel * job.out_pitch + channel + v * kLanes, Packet(sums[v]),
                lanes_within(count, v));
        }
      });
      continue;
    }
    const Stage& scaling = finish.stages[0];
    Packet scales[kVectors], shifts[kVectors];
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = channel + v * kLanes, lanes = lanes_within(count, v);
      scales[v] = load(reinterpret_cast<const float*>(scaling.operand.data) + at, lanes);
      shifts[v] = load(scaling.shift + at, lanes);
    }
    const int64_t pitch = finish.result.row;
    const float zero = finish.zero;
    char* const out = finish.result.data + first_pixel * pitch + channel;
    slide_over_bytes(job, channel, count, [&](int64_t pixel, const Words(&sums)[kVectors]) {
      Packet steps[kVectors];
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) steps[v] = pmadd(to_floats(sums[v]), scales[v], shifts[v]);
      store_levels(out + pixel * pitch, steps, zero, count);
    });
  }
  if (!requantises) {
    finish_sums(finish, job.out, job.out_pitch, first_pixel, 0, job.pixels, job.channels);
  }
}

#endif

}  // namespace tenon::cpu
