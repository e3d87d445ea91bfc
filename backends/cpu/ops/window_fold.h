// Pooling, and convolutions in which each channel reads only itself or a few neighbours.
#pragma once

#include "backends/cpu/ops/window.h"
#include "backends/cpu/plan/epilogue.h"

namespace tenon::cpu {

struct WindowFoldStep {
  void add_to(Plan& plan, std::string kind) const;
  void operator()(const Frame& frame) const;

  Window window;  // Over float32, bfloat16 or u8.
  Size channels;  // Of the result.
  Fold fold = Fold::kSum;
  // These are as in WindowFold. The weights of bytes have had their own zero points taken off.
  std::optional<View> weights = {}, sources = {}, zero = {};
  int64_t depth = 1;
  bool has_byte_weights = false;  // Which are as Kernels::convolve_bytes takes them.
  Epilogue epilogue;
};

// x[batch, ..., channels] as an image that such a step can read.
View foldable_image(Lowering& lowering, const View& x);

// Whether such a step is the way to convolve by filters of the shape [groups, taps, channels of a
// group, features of a group].
bool folds_windows(const Kernels& kernels, const Shape& filters);
// The window's image may have any dtype of float and any strides.
void add_folded_convolution(Lowering& lowering, const Window& window, const View& filters,
                            Epilogue epilogue);

// `weights` is [taps, channels], less their zero points. `zero` is that of the image, as int32.
void add_depthwise_of_bytes(Plan& plan, const Window& window, std::span<const float> weights,
                            const View& zero, Epilogue epilogue);

}  // namespace tenon::cpu
