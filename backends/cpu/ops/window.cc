#include "backends/cpu/ops/window.h"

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

std::vector<Window::Axis> axes_of_node(Lowering& lowering, const Node& node, const View& image,
                                       std::span<const Size> extent) {
  const Shape result = lowering.result_shape(node),
              low = lowering.plan.sizes().of(node.dims("low"));
  const std::vector<int64_t> strides = node.integers("strides"),
                             dilations = node.integers("dilations");
  std::vector<Window::Axis> axes;
  for (size_t i = 0; i < extent.size(); ++i) {
    axes.push_back({.input = image.shape[i + 1],
                    .output = result[result.size() - extent.size() + i],
                    .extent = extent[i],
                    .low = low[i],
                    .stride = strides[i],
                    .dilation = dilations[i]});
  }
  return axes;
}

}  // namespace

Window::Window(Lowering& lowering, const Node& node, View image, std::span<const Size> extent)
    : Window(image, axes_of_node(lowering, node, image, extent)) {}

Window::Window(View image, std::vector<Axis> axes)
    : image_(std::move(image)), axes_(std::move(axes)), pixels_(image_.shape[0]) {
  for (const Axis& axis : axes_) {
    pixels_ = pixels_ * axis.output;
    taps_ = taps_ * axis.extent;
  }
}

bool Window::is_pointwise() const {
  return taps_ == 1 && std::ranges::all_of(axes_, [](const Axis& axis) {
           return axis.low == 0 && axis.stride == 1 && axis.input == axis.output;
         });
}

Size Window::scratch_bytes(int64_t pixels) const {
  return aligned(image_.shape.back() * image_.width(), 64) + taps_ * pixels * sizeof(char*);
}

const char** Window::table_in(const Frame& frame, char* scratch) const {
  const int64_t pixel_bytes = frame(image_.shape.back()) * image_.width();
  return reinterpret_cast<const char**>(scratch + round_up(pixel_bytes, 64));
}

void Window::locate(const Frame& frame, int64_t first, int64_t count, const char* outside,
                    const char** table) const {
  Slide slides[kMaxAxes];
  for (size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    Slide& slide = slides[kMaxAxes - axes_.size() + i];
    slide = {frame(axis.input),
             frame(axis.output),
             frame(axis.extent),
             frame(axis.low),
             axis.stride,
             axis.dilation,
             frame(image_.strides[i + 1]) * image_.width()};
    slide.position = first % slide.output;
    first /= slide.output;
  }
  auto& [z, y, x] = slides;
  const int64_t batch_step = frame(image_.strides[0]) * image_.width(),
                taps = z.extent * y.extent * x.extent;
  const char* image = frame.data(image_) + first * batch_step;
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
