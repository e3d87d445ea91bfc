#include "backends/cpu/ops/window_fold.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tenon::cpu {
namespace {

constexpr int64_t kPixels = 24;

void fill_padding(char* pixel, DType dtype, int64_t channels, float value) {
  if (dtype == ffi::uint8) {
    std::memset(pixel, static_cast<int>(std::max(value, 0.f)), channels);
  } else if (dtype == ffi::bfloat16) {
    std::fill_n(reinterpret_cast<uint16_t*>(pixel), channels, std::bit_cast<uint32_t>(value) >> 16);
  } else {
    std::fill_n(reinterpret_cast<float*>(pixel), channels, value);
  }
}

}  // namespace

View foldable_image(Lowering& lowering, const View& x) {
  const bool is_read_as_it_is = x.dtype == ffi::bfloat16 || x.dtype == ffi::uint8;
  return lowering.staged(channels_last(x), is_read_as_it_is ? x.dtype : ffi::float32, 1);
}

// A thread's scratch memory holds the sums of its pixels, and then the window's table.
void WindowFoldStep::add_to(Plan& plan, std::string kind) const {
  std::vector<View> uses = epilogue.uses();
  uses.push_back(window.image());
  if (weights) uses.push_back(*weights);
  if (levels) uses.insert(uses.end(), {levels->zero, levels->weight_sums});
  const Size sum_bytes = window.image().shape.back() * (kPixels * sizeof(float));
  plan.add(std::move(kind), uses, *this, sum_bytes + window.scratch_bytes(kPixels));
}

void WindowFoldStep::operator()(const Frame& frame) const {
  const View& image = window.image();
  const int64_t pixels = frame(window.pixels()), channels = frame(image.shape.back());
  const Epilogue::Call finishing(epilogue, frame);
  WindowFold all{.fold = fold,
                 .taps = frame(window.taps()),
                 .channels = channels,
                 .element = *element_of(image.dtype),
                 .weights = weights ? frame.data<float>(*weights) : nullptr};
  if (levels) {
    all.weight_sums = frame.data<float>(levels->weight_sums);
    all.zero = static_cast<float>(*frame.data<int32_t>(levels->zero));
  }
  const int64_t nanoseconds = kPixels * all.taps * (2 + channels / 32);
  frame.team.run(divide_up(pixels, kPixels), nanoseconds, [&](Share& share) {
    float* const own_sums = frame.scratch(share);
    char* const padding = reinterpret_cast<char*>(own_sums + kPixels * channels);
    fill_padding(padding, image.dtype, channels, fold == Fold::kMax ? -INFINITY : all.zero);
    const char** const table = window.table_in(frame, padding);
    WindowFold job = all;
    job.windows = table;
    for (int64_t task; share.take(task);) {
      const int64_t first = task * kPixels;
      float* const in_result = finishing.sums(first, 0);
      job.pixels = std::min(kPixels, pixels - first);
      job.out = in_result ? in_result : own_sums;
      window.locate(frame, first, job.pixels, padding, table);
      frame.kernels.fold_windows(job);
      finishing.finish(job.out, channels, first, job.pixels, channels);
      finishing.run_chain(first, 0, job.pixels, channels);
    }
  });
}

}  // namespace tenon::cpu
