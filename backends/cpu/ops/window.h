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

  // An axis at the sizes of one call. The default is for one that the window does not have.
  struct Slide {
    // Where a tap lies for a position of the result.
    int64_t at(int64_t position, int64_t tap) const {
      return position * stride - low + tap * dilation;
    }
    bool covers(int64_t place) const {
      return static_cast<uint64_t>(place) < static_cast<uint64_t>(input);
    }

    int64_t input = 1, output = 1, extent = 1, low = 0, stride = 1, dilation = 1;
    int64_t step = 0;  // In bytes.
  };

  // The window at the sizes and addresses of one call.
  struct Call {
    // For one row of the result, counted over the batch, calls `visit(data, tap)` with each row of
    // the image under the window, or null for padding, and the number of its first tap.
    template <class Visit>
    void for_each_row(int64_t row, const Visit& visit) const {
      const int64_t plane = row / y.output, own_y = row - plane * y.output;
      const int64_t item = plane / z.output, own_z = plane - item * z.output;
      for (int64_t i = 0, tap = 0; i < z.extent; ++i) {
        for (int64_t j = 0; j < y.extent; ++j, tap += x.extent) {
          const int64_t at_z = z.at(own_z, i), at_y = y.at(own_y, j);
          const bool is_inside = z.covers(at_z) && y.covers(at_y);
          visit(is_inside ? image + item * batch_step + at_z * z.step + at_y * y.step : nullptr,
                tap);
        }
      }
    }

    // For each of `count` pixels of the result and each tap, writes where its channels lie, which
    // for padding is `outside`.
    void locate(int64_t first, int64_t count, const char* outside, const char** table) const;

    Slide z, y, x;
    const char* image;
    int64_t batch_step;
    int64_t rows;  // Of the result, over the whole batch.
  };

  // `image` is [batch, ..., channels], with one of `axes` for each of its spatial axes.
  Window(View image, std::vector<Axis> axes);
  // That of a `conv` or a `pool`.
  Window(Lowering& lowering, const Node& node, const View& image, std::span<const Size> extent);
  // That of the gradient of one, whose result had this shape.
  Window(Lowering& lowering, const Node& node, const View& image, std::span<const Size> extent,
         const Shape& result);

  const View& image() const { return image_; }
  const std::vector<Axis>& axes() const { return axes_; }
  Size pixels() const { return pixels_; }  // Of the result, over the whole batch.
  Size taps() const { return taps_; }
  // Whether pixel i of the result sees only pixel i of the image.
  bool is_pointwise() const;

  Call at(const Frame& frame) const;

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
