// Pooling, depthwise convolution and convolution in small groups, with channels innermost.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/lanes.h"

namespace tenon::cpu {

enum class WindowWork { kSum, kMax, kDepthwise, kGrouped };

// Neighbouring pixels, which share their weights and do not wait for each other's sums. With a
// `kExtent` above 1 they also share their loads, and the job has that extent, a stride of `kStride`
// and no dilation.
template <class T, WindowWork kWork, int kExtent, int kStride>
class FoldedPixels {
 public:
  static constexpr int kPixels = 8;

  TENON_INLINE FoldedPixels(const WindowFold& job, int64_t pixel, int64_t channel, int64_t lanes)
      : job_(job), pixel_(pixel), channel_(channel), lanes_(lanes) {
    TENON_UNROLL
    for (Packet& total : totals_) total = splat(kWork == WindowWork::kMax ? -INFINITY : 0);
  }

  // The processor does not foresee reads that go from pixel to pixel, so each vector of channels
  // asks for its share of what the next pixels need from the window's last row.
  TENON_INLINE void fetch_next() const {
    if (kExtent == 1 || kIsGrouped || job_.row_count == 0) return;
    constexpr int64_t kShare = kPixels * kStride * sizeof(T);
    const int64_t position = job_.first + (pixel_ + kPixels) * kStride + kExtent - kStride;
    const char* const next =
        job_.rows[job_.row_count - 1].data + position * job_.step + channel_ * kShare;
    TENON_UNROLL
    for (int at = 0; at < kShare * kLanes; at += kCacheLine) __builtin_prefetch(next + at);
    const float* const out = job_.out + (pixel_ + kPixels) * job_.out_pitch + channel_ * kPixels;
    TENON_UNROLL
    for (int at = 0; at < kPixels * kLanes; at += kCacheLine / 4) __builtin_prefetch(out + at, 1);
  }

  TENON_INLINE void fold() {
    const int64_t first = job_.first + pixel_ * job_.stride, channels = job_.channels;
    const int64_t depth = kIsGrouped ? job_.depth : 1;
    const int64_t source = kIsGrouped ? job_.sources[channel_] : channel_;
    const int64_t sources =
        kIsGrouped ? job_.sources[channel_ + lanes_ - 1] + depth - source : lanes_;
    const Words places =
        kIsGrouped ? load_words(job_.sources + channel_) - static_cast<int32_t>(source) : Words{};
    for (const WindowFold::Row* row = job_.rows; row != job_.rows + job_.row_count; ++row) {
      for (int64_t tap = 0; tap < (kExtent > 1 ? 1 : job_.extent); ++tap) {
        for (int32_t term = 0; term < depth; ++term) {
          fold_run(row->data + source * sizeof(T), first + tap * job_.dilation, sources,
                   places + term, ((row->tap + tap) * depth + term) * channels, depth * channels);
        }
      }
    }
  }

  TENON_INLINE void write() {
    const InlineStages& stages = job_.inline_stages;
    if (std::is_integral_v<T> && kHasWeights) {
      transform([](Packet x, int) { return Packet(__builtin_convertvector(x, Words)); });
    }
    if (stages.bias) {
      const Packet bias = load(stages.bias + channel_, lanes_);
      transform([&](Packet x, int) { return x + bias; });
    }
    const int64_t count = job_.pixels - pixel_, pitch = job_.out_pitch;
    if (__builtin_expect(stages.addend != nullptr, false)) {
      transform([&](Packet x, int i) {
        const int64_t pixel = pixel_ + lesser(i, count - 1);
        return x + load(stages.addend + pixel * stages.addend_pitch + channel_, lanes_);
      });
    }
    if (stages.clamps) {
      const Packet low = splat(stages.low), high = splat(stages.high);
      transform([&](Packet x, int) { return at_most(at_least(x, low), high); });
    }
    float* out = job_.out + pixel_ * pitch + channel_;
    TENON_UNROLL
    for (int i = 0; i < kPixels; ++i, out += pitch) {
      if (i > 0 && i == count) return;
      store(out, totals_[i], lanes_);
    }
  }

 private:
  static constexpr bool kIsGrouped = kWork == WindowWork::kGrouped;
  static constexpr bool kHasWeights = kIsGrouped || kWork == WindowWork::kDepthwise;

  template <class Function>
  TENON_INLINE void transform(Function function) {
    TENON_UNROLL
    for (int i = 0; i < kPixels; ++i) totals_[i] = function(totals_[i], i);
  }

  // Takes in `kExtent` taps of one row of the image, whose first pixel to read is `position`.
  TENON_INLINE void fold_run(const char* row, int64_t position, int64_t sources, Words places,
                             int64_t weights_at, int64_t weights_pitch) {
    Packet weights[kExtent] = {};
    TENON_UNROLL
    for (int tap = 0; tap < kExtent && kHasWeights; ++tap) {
      weights[tap] = load(job_.weights + weights_at + tap * weights_pitch + channel_, lanes_);
    }
    const int64_t advance = kExtent > 1 ? 1 : job_.stride, step = advance * job_.step;
    const auto length = static_cast<uint64_t>(job_.length);
    const Packet zero = splat(job_.zero);
    row += position * job_.step;
    _Pragma("GCC unroll 24") for (int at = 0; at < (kPixels - 1) * kStride + kExtent;
                                  ++at, position += advance, row += step) {
      if (__builtin_expect(static_cast<uint64_t>(position) >= length, false)) continue;
      Packet x = load_floats<T>(row, sources);
      if (std::is_integral_v<T> && kHasWeights) x -= zero;
      if (kIsGrouped) x = permute(x, places);
      TENON_UNROLL
      for (int tap = 0; tap < kExtent; ++tap) {
        if (at < tap || (at - tap) % kStride != 0 || (at - tap) / kStride >= kPixels) continue;
        Packet& total = totals_[(at - tap) / kStride];
        total = kHasWeights                 ? pmadd(x, weights[tap], total)
                : kWork == WindowWork::kMax ? maximum(total, x)
                                            : total + x;
      }
    }
  }

  const WindowFold& job_;
  const int64_t pixel_, channel_, lanes_;
  Packet totals_[kPixels];
};

template <class T, WindowWork kWork, int kExtent = 1, int kStride = 1>
[[gnu::flatten, gnu::noinline]] void fold_row(const WindowFold job) {
  using Pixels = FoldedPixels<T, kWork, kExtent, kStride>;
  for (int64_t pixel = 0; pixel < job.pixels; pixel += Pixels::kPixels) {
    for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
      Pixels pixels(job, pixel, channel, lesser(kLanes, job.channels - channel));
      pixels.fetch_next();
      pixels.fold();
      pixels.write();
    }
  }
}

// The common extents up to `kWidest` have loops of their own, except in the baseline library.
template <class T, WindowWork kWork, int kWidest>
void fold_row_of_any_extent(const WindowFold& job) {
  const auto is = [&](int extent, int stride) {
    return job.extent == extent && job.stride == stride && job.dilation == 1;
  };
  if constexpr (kLanes > 4 && kWidest >= 3) {
    if (is(3, 1)) return fold_row<T, kWork, 3, 1>(job);
    if (is(3, 2)) return fold_row<T, kWork, 3, 2>(job);
  }
  if constexpr (kLanes > 4 && kWidest >= 7) {
    if (is(5, 1)) return fold_row<T, kWork, 5, 1>(job);
    if (is(5, 2)) return fold_row<T, kWork, 5, 2>(job);
    if (is(7, 1)) return fold_row<T, kWork, 7, 1>(job);
  }
  fold_row<T, kWork>(job);
}

template <class T, int kWidest>
void fold_windows_of(const WindowFold& job) {
  if (job.weights) return fold_row_of_any_extent<T, WindowWork::kDepthwise, kWidest>(job);
  constexpr int kWidestPool = sizeof(T) == 4 ? 3 : 1;
  if (job.fold == Fold::kMax) return fold_row_of_any_extent<T, WindowWork::kMax, kWidestPool>(job);
  if constexpr (!std::is_integral_v<T>) fold_row<T, WindowWork::kSum>(job);
}

inline void fold_windows(const WindowFold& job) {
  if (job.sources) return fold_row_of_any_extent<float, WindowWork::kGrouped, 3>(job);
  if (job.element == Element::kUint8) return fold_windows_of<uint8_t, 3>(job);
  if (job.element == Element::kBfloat16) return fold_windows_of<Bfloat16, 3>(job);
  fold_windows_of<float, 7>(job);
}

}  // namespace tenon::cpu
