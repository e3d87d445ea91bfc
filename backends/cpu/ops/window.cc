#include "backends/cpu/ops/window.h"

#include <algorithm>

namespace tenon::cpu {
namespace {

std::vector<Window::Axis> axes_of_node(Lowering& lowering, const Node& node, const View& image,
                                       std::span<const Size> extent, const Shape& result) {
  const Shape low = lowering.plan.sizes().of(node.dims("low"));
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

Window::Window(Lowering& lowering, const Node& node, const View& image,
               std::span<const Size> extent)
    : Window(lowering, node, image, extent, lowering.result_shape(node)) {}

Window::Window(Lowering& lowering, const Node& node, const View& image,
               std::span<const Size> extent, const Shape& result)
    : Window(image, axes_of_node(lowering, node, image, extent, result)) {}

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

Window::Call Window::at(const Frame& frame) const {
  Call call{.image = frame.data(image_), .batch_step = frame(image_.strides[0]) * image_.width()};
  Slide* const slides[kMaxAxes] = {&call.z, &call.y, &call.x};
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    *slides[kMaxAxes - axes_.size() + i] = {.input = frame(axis.input),
                                            .output = frame(axis.output),
                                            .extent = frame(axis.extent),
                                            .low = frame(axis.low),
                                            .stride = axis.stride,
                                            .dilation = axis.dilation,
                                            .step = frame(image_.strides[i + 1]) * image_.width()};
  }
  call.rows = frame(image_.shape[0]) * call.z.output * call.y.output;
  return call;
}

void Window::Call::locate(int64_t first, int64_t count, const char* outside,
                          const char** table) const {
  const Slide along = x;
  const int64_t taps = z.extent * y.extent * along.extent, shift = along.stride * along.step;
  int64_t row = first / along.output, position = first % along.output;
  for (; count > 0; ++row, position = 0) {
    const int64_t run = std::min(count, along.output - position);
    for_each_row(row, [&](const char* data, int64_t first_tap) {
      for (int64_t tap = 0; tap < along.extent; ++tap) {
        const char** const entries = table + first_tap + tap;
        int64_t begin = 0, end = data ? run : 0;
        while (begin < end && !along.covers(along.at(position + begin, tap))) ++begin;
        while (begin < end && !along.covers(along.at(position + end - 1, tap))) --end;
        for (int64_t i = 0; i < begin; ++i) entries[i * taps] = outside;
        for (int64_t i = end; i < run; ++i) entries[i * taps] = outside;
        if (begin == end) continue;
        const char* next = data + along.at(position + begin, tap) * along.step;
        for (int64_t i = begin; i < end; ++i, next += shift) entries[i * taps] = next;
      }
    });
    table += run * taps;
    count -= run;
  }
}

}  // namespace tenon::cpu
