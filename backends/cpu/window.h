// A window that slides over an image whose channels are innermost.
#pragma once

#include "backends/cpu/plan.h"

namespace tenon::cpu {

class Window {
 public:
  static constexpr int kMaxAxes = 3;

  struct Axis {
    Size input, output, extent, low;
    int64_t stride, dilation;
  };

  // `image` is [batch, ..., channels], with one of `axes` for each of its spatial axes.
  Window(Sizes& sizes, Tensor image, std::vector<Axis> axes);

  const Tensor& image() const { return image_; }
  Size pixels() const { return pixels_; }  // Of the result, over the whole batch.
  Size taps() const { return taps_; }
  // Whether pixel i of the result sees only pixel i of the image.
  bool is_pointwise() const;

  // For each of `count` pixels of the result and each tap, writes where its channels lie, which for
  // padding is `outside`.
  void locate(const Frame& frame, int64_t first, int64_t count, const float* outside,
              const float** table) const;

 private:
  Tensor image_;
  std::vector<Axis> axes_;
  Size pixels_, taps_ = 1;
};

}  // namespace tenon::cpu
