// A window that slides over an image whose channels are innermost.
#pragma once

#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {

class Window {
 public:
  static constexpr int kMaxAxes = 3;

  struct Axis {
    Size input, output, extent, low;
    int64_t stride, dilation;
  };

  // `image` is [batch, ..., channels], with one of `axes` for each of its spatial axes.
  Window(View image, std::vector<Axis> axes);
  // That of a `conv` or a `pool`.
  Window(Lowering& lowering, const Node& node, View image, std::span<const Size> extent);

  const View& image() const { return image_; }
  const std::vector<Axis>& axes() const { return axes_; }
  Size pixels() const { return pixels_; }  // Of the result, over the whole batch.
  Size taps() const { return taps_; }
  // Whether pixel i of the result sees only pixel i of the image.
  bool is_pointwise() const;

  // For each of `count` pixels of the result and each tap, writes where its channels lie, which for
  // padding is `outside`.
  void locate(const Frame& frame, int64_t first, int64_t count, const char* outside,
              const char** table) const;

  // Scratch memory for a pixel of padding, and then a table for this many pixels.
  Size scratch_bytes(int64_t pixels) const;
  const char** table_in(const Frame& frame, char* scratch) const;

 private:
  View image_;
  std::vector<Axis> axes_;
  Size pixels_, taps_ = 1;
};

// x[batch, channels, ...] as [batch, ..., channels].
inline View channels_last(const View& x) { return permuted(x, with_last(x.rank(), 1)); }

}  // namespace tenon::cpu
