#include "backends/cpu/window.h"

#include <algorithm>

namespace tenon::cpu {
namespace {

// An axis at the sizes of one call, and the result's position along it.
struct Slide {
  int64_t input = 1, output = 1, extent = 1, low = 0, stride = 1, dilation = 1, step = 0,
          position = 0;

  int64_t start() const { return position * stride - low; }
  bool covers(int64_t at) const { return at >= 0 && at < input; }
  bool is_inside() const { return start() >= 0 && start() + (extent - 1) * dilation < input; }
};

}  // namespace

Window::Window(Sizes& sizes, Tensor image, std::vector<Axis> axes)
    : image_(std::move(image)), axes_(std::move(axes)), pixels_(image_.shape[0]) {
  for (const Axis& axis : axes_) {
    pixels_ = sizes.product(pixels_, axis.output);
    taps_ = sizes.product(taps_, axis.extent);
  }
}

bool Window::is_pointwise() const {
  return taps_ == 1 && std::ranges::all_of(axes_, [](const Axis& axis) {
           return axis.low == 0 && axis.stride == 1 && axis.input == axis.output;
         });
}

void Window::locate(const Frame& frame, int64_t first, int64_t count, const float* outside,
                    const float** table) const {
  Slide slides[kMaxAxes];
  for (size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    Slide& slide = slides[kMaxAxes - axes_.size() + i];
    slide = {frame(axis.input), frame(axis.output), frame(axis.extent),          frame(axis.low),
             axis.stride,       axis.dilation,      frame(image_.strides[i + 1])};
    slide.position = first % slide.output;
    first /= slide.output;
  }
  auto& [z, y, x] = slides;
  const int64_t batch_step = frame(image_.strides[0]), taps = z.extent * y.extent * x.extent;
  const float* image = frame.data<float>(image_) + first * batch_step;
  for (bool follows_inside = false; count-- > 0;) {
    const bool is_inside = z.is_inside() && y.is_inside() && x.is_inside();
    if (is_inside && follows_inside) {
      for (int64_t tap = 0, shift = x.stride * x.step; tap < taps; ++tap, ++table)
        *table = table[-taps] + shift;
    } else {
      for (int64_t i = 0, at_z = z.start(); i < z.extent; ++i, at_z += z.dilation) {
        for (int64_t j = 0, at_y = y.start(); j < y.extent; ++j, at_y += y.dilation) {
          const bool has_row = z.covers(at_z) && y.covers(at_y);
          for (int64_t k = 0, at_x = x.start(); k < x.extent; ++k, at_x += x.dilation) {
            *table++ = has_row && x.covers(at_x)
                           ? image + at_z * z.step + at_y * y.step + at_x * x.step
                           : outside;
          }
        }
      }
    }
    follows_inside = is_inside && x.position + 1 < x.output;
    int axis = kMaxAxes - 1;
    for (; axis >= 0 && ++slides[axis].position == slides[axis].output; --axis)
      slides[axis].position = 0;
    if (axis < 0) image += batch_step;
  }
}

}  // namespace tenon::cpu
