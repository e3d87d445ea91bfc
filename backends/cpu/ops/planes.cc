#include "backends/cpu/ops/planes.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

// The results in a task, and the longest stride along the last axis. With a stride, every position
// is computed and some are kept.
constexpr int64_t kPlaneRun = 1024, kLongestPlaneStride = 8;

// A copy of the image with its channels outermost and its padding written out, unless it is that.
Window over_padded_planes(Lowering& lowering, const Window& window, float padding) {
  Plan& plan = lowering.plan;
  const View& image = window.image();
  const int last = image.rank() - 1;
  std::vector<Window::Axis> axes = window.axes();
  Shape shape = image.shape;
  for (int i = 1; i < last; ++i) {
    const Window::Axis& axis = axes[i - 1];
    const Size reach = (axis.output - 1) * axis.stride + (axis.extent - 1) * axis.dilation + 1;
    shape[i] = max(axis.low + axis.input, max(reach, 0));
  }
  const Axes order = inverse(with_last(image.rank(), 1));
  if (shape == image.shape && image.dtype == ffi::float32 &&
      image.strides == dense_strides(shape, order))
    return window;

  const View padded = plan.allocate(ffi::float32, shape, order);
  const View value = plan.constant(std::span(&padding, 1), {});
  View inside = padded;
  for (int i = 1; i < last; ++i) {
    Window::Axis& axis = axes[i - 1];
    const Size end = axis.low + axis.input;
    if (axis.low != 0) add_copy(plan, sliced(inside, i, 0, axis.low), value);
    if (end != shape[i]) add_copy(plan, sliced(inside, i, end, shape[i] - end), value);
    inside = sliced(inside, i, axis.low, axis.input);
    axis.input = shape[i];
    axis.low = 0;
  }
  add_conversion(plan, inside, image);
  return {padded, axes};
}

struct PlanesStep {
  // A thread's scratch memory holds a run of results, and then the offset of each term.
  View add_to(Plan& plan, std::string kind) {
    Shape shape = {window.image().shape[0], groups * features};
    for (const Window::Axis& axis : window.axes()) shape.push_back(axis.output);
    result = plan.allocate(ffi::float32, shape);
    plan.add(std::move(kind), {window.image(), weights, result}, *this,
             window.taps() * depth * sizeof(int64_t) + kPlaneRun * kLongestPlaneStride * 4);
    return result;
  }

  void operator()(const Frame& frame) const {
    const Window::Call sliding = window.at(frame);
    const Window::Slide &z = sliding.z, &y = sliding.y, &x = sliding.x;
    const int64_t terms = depth * frame(window.taps()), channels = frame(groups) * features;
    const int64_t plane = frame(window.image().strides.back()), rows = z.output * y.output;
    const int64_t runs = divide_up(x.output, kPlaneRun);
    const int64_t nanoseconds = 30 + std::min(x.output, kPlaneRun) * x.stride * (terms + 4) / 48;
    frame.team.run(sliding.rows * channels * runs, nanoseconds, [&](Share& share) {
      float* const every_position = frame.scratch(share);
      auto* const offsets =
          reinterpret_cast<int64_t*>(every_position + kPlaneRun * kLongestPlaneStride);
      write_offsets(sliding, plane, offsets);
      Blend job{.fold = fold,
                .pitch = 1,
                .extent = INT64_MAX,
                .indices = {.data = reinterpret_cast<char*>(offsets), .column = sizeof(int64_t)},
                .weights = {.column = weights.rank() == 0 ? 0 : weights.width()},
                .rows = 1,
                .terms = terms};
      for (int64_t task; share.take(task);) {
        const int64_t line = task / runs, first = task % runs * kPlaneRun, row = line % rows;
        const int64_t channel = line / rows % channels, item = line / rows / channels;
        const int64_t count = std::min(kPlaneRun, x.output - first);
        const char* const corner = sliding.image + item * sliding.batch_step +
                                   z.at(row / y.output, 0) * z.step +
                                   y.at(row % y.output, 0) * y.step;
        float* const out = frame.data<float>(result) + line * x.output + first;
        job.x = reinterpret_cast<const float*>(corner) + channel / features * depth * plane +
                x.at(first, 0);
        job.weights.data = frame.data(weights) + channel * terms * job.weights.column;
        job.length = (count - 1) * x.stride + 1;
        job.out = x.stride == 1 ? out : every_position;
        frame.kernels.blend(job);
        for (int64_t i = 0; i < count && x.stride > 1; ++i) out[i] = every_position[i * x.stride];
      }
    });
  }

  void write_offsets(const Window::Call& sliding, int64_t plane, int64_t* offsets) const {
    const Window::Slide &z = sliding.z, &y = sliding.y, &x = sliding.x;
    for (int64_t channel = 0; channel < depth; ++channel) {
      for (int64_t row = 0; row < z.extent * y.extent; ++row) {
        const int64_t bytes = z.at(0, row / y.extent) * z.step + y.at(0, row % y.extent) * y.step;
        for (int64_t tap = 0; tap < x.extent; ++tap) {
          *offsets++ = channel * plane + bytes / 4 + x.at(0, tap);
        }
      }
    }
  }

  Window window;
  Fold fold = Fold::kSum;
  Size groups;
  int64_t depth = 1, features = 1;  // Of a group.
  View weights;                     // Dense float32 [channels, depth, taps], or one for all.
  View result = {};
};

}  // namespace

// With channels innermost, only as many lanes work as there are features. Here one in each stride
// does, but loads are not aligned, nor shared between features.
bool suits_planes(const Window& window, const Shape& filters) {
  constexpr int64_t kMostDepth = 4, kShortestRow = 16;
  const Size features = filters[0] * filters[3];
  if (window.axes().empty() || !features.is_constant() || !filters[2].is_constant()) return false;
  const Window::Axis& last = window.axes().back();
  const int64_t depth = fixed(filters[2]), budget = filters[3] == 1 ? kLongestPlaneStride : 4;
  return depth >= 1 && depth <= kMostDepth && fixed(features) >= 1 &&
         last.stride <= budget / fixed(features) &&
         last.output.constant().value_or(kShortestRow) >= kShortestRow;
}

View convolve_planes(Lowering& lowering, const Window& window, const View& filters) {
  const View weights = dense(lowering.plan, lowering.computed(permuted(filters, {0, 3, 2, 1})));
  return PlanesStep{.window = over_padded_planes(lowering, window, 0),
                    .groups = filters.shape[0],
                    .depth = fixed(filters.shape[2]),
                    .features = fixed(filters.shape[3]),
                    .weights = weights}
      .add_to(lowering.plan, "conv f32 along rows");
}

View pool_planes(Lowering& lowering, const Window& window, Fold fold) {
  const float one = 1;
  return PlanesStep{
      .window = over_padded_planes(lowering, window, fold == Fold::kMax ? -INFINITY : 0),
      .fold = fold,
      .groups = window.image().shape.back(),
      .weights = lowering.plan.constant(std::span(&one, 1), {})}
      .add_to(lowering.plan, "pool along rows");
}

}  // namespace tenon::cpu
