// The gradient of a convolution's weights: a product over the pixels of the result, whose right
// operand is gathered from the image a panel at a time.
#include <algorithm>
#include <cstring>

#include "backends/cpu/ops/convolution.h"
#include "backends/cpu/plan/maps.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// The rows of a panel that are gathered at a time.
constexpr int64_t kWordsAtOnce = 512;

// The pixels are cut into as many parts as make enough tasks. Each has sums of its own, which keeps
// the result independent of the number of threads.
struct WeightGradientStep {
  void operator()(const Frame& frame) const;

  int64_t pixels_at_once() const { return kWordsAtOnce * format->per_word; }
  static int64_t panel_bytes() { return kWordsAtOnce * kMaxPanel * 4; }

  Window window;
  const ProductFormat* format;
  bool is_depthwise;
  View cotangent;  // [features, pixels] as the format reads it; or, if depthwise, [pixels,
                   // features].
  int64_t groups;
  View sums;  // [parts, features, taps × channels of a group]; or, if depthwise, [parts, taps,
              // features].
};

class WeightGradientWorker {
 public:
  WeightGradientWorker(const WeightGradientStep& step, const Frame& frame, char* scratch)
      : step_(step),
        frame_(frame),
        sliding_(step.window.at(frame)),
        taps_(frame(step.window.taps())),
        panel_(reinterpret_cast<float*>(scratch)),
        zeros_(scratch + WeightGradientStep::panel_bytes()),
        table_(step.window.table_in(frame, zeros_)) {
    std::memset(zeros_, 0, frame(step.window.image().shape.back()) * step.window.image().width());
  }

  // Some columns of the sums, over one part of the pixels.
  void run(int64_t part, int64_t group, int64_t column, int64_t columns) const {
    const int64_t pixels = frame_(step_.window.pixels()), at_once = step_.pixels_at_once();
    const int64_t share =
        round_up(divide_up(pixels, frame_(step_.sums.shape[0])), step_.format->per_word);
    const int64_t rows = frame_(step_.sums.shape[1]) / step_.groups,
                  pitch = frame_(step_.sums.shape[2]);
    float* const sums =
        frame_.data<float>(step_.sums) + (part * step_.groups + group) * rows * pitch + column;
    const int64_t start = part * share, end = std::min(pixels, start + share);
    for (int64_t row = 0; row < rows && (step_.is_depthwise || start >= end); ++row)
      std::fill_n(sums + row * pitch, columns, 0.f);
    const Lines given = frame_.lines(step_.cotangent);
    for (int64_t first = start; first < end; first += at_once) {
      const int64_t count = std::min(at_once, end - first);
      sliding_.locate(first, count, zeros_, table_);
      if (step_.is_depthwise) {
        const float* const cotangent =
            reinterpret_cast<const float*>(given.data + first * given.row) + column;
        frame_.kernels.correlate_channels({reinterpret_cast<const float**>(table_), count, taps_,
                                           column, columns, cotangent, given.row / 4},
                                          sums, pitch);
        continue;
      }
      gather(count, group, column, columns);
      (frame_.kernels.*step_.format->multiply)(
          {.rows = rows,
           .columns = columns,
           .depth = divide_up(count, step_.format->per_word),
           .a = given.data + group * rows * given.row + first * step_.cotangent.width(),
           .a_pitch = given.row,
           .b = panel_,
           .b_pitch = frame_.kernels.panel,
           .c = sums,
           .c_pitch = pitch,
           .accumulates = first > start});
    }
  }

 private:
  void gather(int64_t pixels, int64_t group, int64_t column, int64_t columns) const {
    const View& image = step_.window.image();
    const int64_t channels = frame_(image.shape.back()) / step_.groups, width = image.width(),
                  pitch = frame_.kernels.panel;
    for (int64_t done = 0, run = 0; done < columns; done += run) {
      const int64_t tap = (column + done) / channels, channel = (column + done) % channels;
      run = std::min(columns - done, channels - channel);
      frame_.kernels.pack_pixels({.pixels = table_ + tap,
                                  .step = taps_,
                                  .offset = (group * channels + channel) * width,
                                  .count = pixels,
                                  .columns = run,
                                  .are_paired = step_.format == &kBfloats},
                                 panel_ + done, pitch);
    }
  }

  const WeightGradientStep& step_;
  const Frame& frame_;
  const Window::Call sliding_;
  const int64_t taps_;
  float* const panel_;
  char* const zeros_;
  const char** const table_;
};

void WeightGradientStep::operator()(const Frame& frame) const {
  const int64_t parts = frame(sums.shape[0]), columns = frame(sums.shape[2]),
                panel = frame.kernels.panel;
  const int64_t panels = divide_up(columns, panel);
  const int64_t cost = 100 + frame(window.pixels()) / parts * (4 + frame(sums.shape[1]) / groups);
  frame.team.run(parts * groups * panels, cost, [&](Share& share) {
    const WeightGradientWorker worker(*this, frame, frame.scratch<char>(share));
    for (int64_t task; share.take(task);) {
      const int64_t column = task % panels * panel;
      worker.run(task / panels / groups, task / panels % groups, column,
                 std::min(panel, columns - column));
    }
  });
}

// Adds up the parts of sums[parts, matrices, taps × channels], and gives [matrices, channels,
// taps].
View summed_by_channel(Plan& plan, const View& sums, Size taps, Size channels) {
  const View result = plan.allocate(ffi::float32, {sums.shape[1], channels, taps});
  const MapKernel add = find_map(plan.kernels(), "add", ffi::float32, ffi::float32)->kernel;
  plan.add("sum of parts", {sums, result}, [=](const Frame& frame) {
    const int64_t parts = frame(sums.shape[0]), length = frame(sums.shape[2]);
    frame.team.for_each(frame(sums.shape[1]), 20 + parts * length / 4, [&](int64_t matrix) {
      char* const first = frame.data(sums) + matrix * length * 4;
      for (int64_t part = 1; part < parts; ++part) {
        const Lines lines[] = {
            {first, 0, 4}, {first, 0, 4}, {first + part * frame(sums.strides[0]) * 4, 0, 4}};
        add(lines, 1, length);
      }
      copy_lines(frame.kernels, {frame.data(result) + matrix * length * 4, frame(taps) * 4, 4},
                 {first, 4, frame(channels) * 4}, frame(channels), frame(taps), 4);
    });
  });
  return result;
}

void lower_weight_gradient(Lowering& lowering, const Node& node) {
  constexpr double kEnoughTasks = 32, kFewestPixels = 1024;
  Plan& plan = lowering.plan;
  const Shape shape = lowering.result_shape(node), extent(shape.begin() + 2, shape.end());
  const int64_t groups = node.integer("groups");
  const bool is_depthwise = shape[0] == groups && shape[1] == 1;
  const bool is_rounded =
      !is_depthwise && lowering.multiplies_in_bfloat16(lowering.graph.result(node).dtype);
  const ProductFormat& format = is_rounded ? kBfloats : kFloats;

  const View &x = lowering.operand(node, 0), &given = lowering.operand(node, 1);
  const View image = lowering.staged(channels_last(x), format.left, 1);
  const Window window(lowering, node, image, extent, given.shape);
  Axes features_first = row_major(given.rank());
  std::swap(features_first[0], features_first[1]);
  const View cotangent = is_depthwise
                             ? as_rows(plan, channels_last(lowering.computed(given)))
                             : lowering.staged(reshape(plan, permuted(given, features_first),
                                                       {shape[0], window.pixels()}),
                                               format.left, format.per_word);

  const Size rows = is_depthwise ? window.taps() : shape[0],
             columns = is_depthwise ? shape[0] : window.taps() * shape[1];
  const int64_t products = is_depthwise ? 1 : groups;
  const double tasks =
      static_cast<double>(products) * std::ceil((columns.guess() + 1e-9) / kMaxPanel);
  const auto parts = static_cast<int64_t>(
      std::max(1.0, std::min(kEnoughTasks / tasks, window.pixels().guess() / kFewestPixels)));
  const WeightGradientStep step{window,       &format,
                                is_depthwise, cotangent,
                                products,     plan.allocate(ffi::float32, {parts, rows, columns})};
  plan.add(node.op + " " + format.name, {image, cotangent, step.sums}, step,
           window.scratch_bytes(step.pixels_at_once()) + WeightGradientStep::panel_bytes());

  const View matrices =
      is_depthwise ? reshape(plan, step.sums, {parts, 1, rows * columns}) : step.sums;
  lowering.define(
      node,
      reshape(plan, summed_by_channel(plan, matrices, window.taps(), shape[is_depthwise ? 0 : 1]),
              shape));
}

const char* decline_weight_gradient(const Graph& graph, const Node& node) {
  const char* const reason = decline_filters(graph.result(node));
  return reason ? reason : unless_float(graph, node);
}

constexpr Operation kWeightGradientOperations[] = {
    {.name = "conv_weight_gradient",
     .lower = lower_weight_gradient,
     .decline = decline_weight_gradient},
};

}  // namespace

Operations weight_gradient_operations() { return kWeightGradientOperations; }

}  // namespace tenon::cpu
