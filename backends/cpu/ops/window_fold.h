// Pooling and depthwise convolution, in which each channel keeps to itself.
#pragma once

#include "backends/cpu/ops/window.h"
#include "backends/cpu/plan/epilogue.h"

namespace tenon::cpu {

struct WindowFoldStep {
  // For a convolution of bytes, whose weights have had their own zero points taken off.
  struct Levels {
    View zero;  // Of the image, as int32.
    View weight_sums;
  };

  void add_to(Plan& plan, std::string kind) const;
  void operator()(const Frame& frame) const;

  Window window;  // Over float32, bfloat16 or u8.
  Fold fold = Fold::kSum;
  std::optional<View> weights = {};  // Dense float32 [taps, channels].
  std::optional<Levels> levels = {};
  Epilogue epilogue;
};

// x[batch, channels, ...] as an image that such a step can read.
View foldable_image(Lowering& lowering, const View& x);

}  // namespace tenon::cpu
