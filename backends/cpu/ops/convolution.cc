#include "backends/cpu/ops/convolution.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/ops/changing_filters.h"
#include "backends/cpu/ops/left_operands.h"
#include "backends/cpu/ops/planes.h"
#include "backends/cpu/ops/window_fold.h"
#include "backends/cpu/ops/winograd.h"
#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

struct ConvolutionStep {
  void operator()(const Frame& frame) const {
    const Product::Call call(product, frame);
    const int64_t taps = frame(filters[1]), depth = frame(filters[2]), features = frame(filters[3]);
    const int64_t group_bytes =
        round_up(depth, product.weights().depth_multiple()) * window.image().width();
    const Tiling tiling(frame, frame(filters[0]), frame(window.pixels()), features,
                        taps * call.words(depth));
    const Window::Call sliding = window.at(frame);
    frame.team.run(tiling.tasks, tiling.nanoseconds, [&](Share& share) {
      char* const padding = frame.scratch<char>(share) + frame(product_bytes);
      const char** const table = matrix ? nullptr : window.table_in(frame, padding);
      if (table) fill_padding(frame, padding, group_bytes);
      Product::Part part{.left = {.windows = table,
                                  .a_pitch = matrix ? frame.lines(*matrix).row : taps,
                                  .taps = taps,
                                  .padding = table ? padding : nullptr},
                         .depth = depth};
      int64_t located = -1;
      for (int64_t task; share.take(task);) {
        const Patch patch = tiling[task];
        if (matrix) part.left.a = frame.data(*matrix) + patch.row * part.left.a_pitch;
        if (table && located != patch.row) sliding.locate(patch.row, patch.rows, padding, table);
        located = patch.row;
        part.left.a_offset = patch.batch * group_bytes;
        part.right =
            frame.data(product.weights().view) + patch.batch * frame(product.weights().group_bytes);
        part.first_column = patch.batch * features;
        call.run(patch, part, frame.scratch(share));
      }
    });
  }

  // Bytes are padded with their zero point, but not in the channels that only fill words.
  void fill_padding(const Frame& frame, char* pixel, int64_t group_bytes) const {
    const int64_t groups = frame(filters[0]), depth = frame(filters[2]);
    std::memset(pixel, 0, groups * group_bytes);
    if (!product.zeros()) return;
    const int32_t zero = *frame.data<int32_t>(product.zeros()->left);
    for (int64_t group = 0; group < groups; ++group, pixel += group_bytes) {
      if (window.image().dtype == ffi::uint8) {
        std::memset(pixel, zero, depth);
      } else {
        std::fill_n(reinterpret_cast<int16_t*>(pixel), depth, zero);
      }
    }
  }

  Window window;
  std::optional<View> matrix;  // The image, if each pixel of the result sees only its own.
  Shape filters;
  Product product;
  Size product_bytes;
};

// What a `conv` or a `conv_integer` multiplies by.
struct Filters {
  Filters(Lowering& lowering, const Node& node) : groups(node.integer("groups")) {
    const View& weights = lowering.operand(node, 1);
    extent.assign(weights.shape.begin() + 2, weights.shape.end());
    const Shape grouped = {groups, fixed(weights.shape[0]) / groups, weights.shape[1],
                           product(extent)};
    view = permuted(reshape(lowering.plan, weights, grouped), {0, 3, 2, 1});
  }

  bool is_depthwise() const { return view.shape[2] == 1 && view.shape[3] == 1; }
  // [taps, channels], if it is depthwise.
  View by_tap() const { return permuted(axes_of(view, 0, 2), {1, 0}); }

  int64_t groups;
  Shape extent;
  View view;  // [groups, taps, channels of a group, features of a group]
};

Epilogue epilogue_of(Lowering& lowering, const Node& node) {
  return {lowering, node, with_last(lowering.graph.result(node).rank(), 1)};
}

// The operand of a convolution, and the shape of the filters that go with it.
struct Sliding {
  Window window;
  Shape filters;
};

// With few channels, as in a network's first layer, a tap is too short for a loop of its own.
// The taps along the last axis then become one, over a copy of the image that holds its padding.
// The packed weights are the same.
Sliding with_merged_taps(Plan& plan, const Window& plain, const Weights& weights,
                         const Shape& filters, const View& padding) {
  std::vector<Window::Axis> axes = plain.axes();
  const Window::Axis last = axes.back();
  const View& image = plain.image();
  const int axis = image.rank() - 2;
  const Size channels = aligned(filters[2], weights.depth_multiple());
  Shape shape = image.shape;
  shape[axis] = max(last.low + last.input, last.output * last.stride + last.extent);
  shape.back() = channels;
  View padded = plan.allocate(weights.format->left, shape);
  const Size end = last.low + last.input;
  if (channels != filters[2]) {
    add_conversion(plan, padded, padding);
  } else {
    if (last.low != 0) add_conversion(plan, sliced(padded, axis, 0, last.low), padding);
    add_conversion(plan, sliced(padded, axis, end, shape[axis] - end), padding);
  }
  add_conversion(plan, sliced(sliced(padded, axis, last.low, last.input), axis + 1, 0, filters[2]),
                 image);

  padded = sliced(padded, axis, 0, last.output, last.stride);
  padded.shape.back() = channels * last.extent;
  axes.back() = {.input = last.output,
                 .output = last.output,
                 .extent = 1,
                 .low = 0,
                 .stride = 1,
                 .dilation = 1};
  const Window window(padded, axes);
  return {window, {1, window.taps(), padded.shape.back(), filters[3]}};
}

// `padding` is what lies round the image, or nothing if taps may not be merged.
Sliding sliding_over(Lowering& lowering, const Node& node, const Filters& filters,
                     const Weights& weights, const View& x, const std::optional<View>& padding) {
  constexpr int64_t kFewChannels = 12;
  const Shape& shape = filters.view.shape;
  const bool merges = padding && weights.is_packed && filters.groups == 1 &&
                      fixed(shape[2]) <= kFewChannels && filters.extent.back() != 1 &&
                      node.integers("dilations").back() == 1;
  if (merges) {
    const Window plain(lowering, node, channels_last(x), filters.extent);
    return with_merged_taps(lowering.plan, plain, weights, shape, *padding);
  }
  return {Window(lowering, node, image_for(lowering, weights, x, filters.groups), filters.extent),
          shape};
}

void lower_conv(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const Filters filters(lowering, node);
  const View& x = lowering.operand(node, 0);
  const Window plain(lowering, node, channels_last(x), filters.extent);
  if (suits_planes(plain, filters.view.shape)) {
    return lowering.define(node, convolve_planes(lowering, plain, filters.view));
  }
  if (folds_windows(plan.kernels(), filters.view.shape)) {
    return add_folded_convolution(lowering, plain, filters.view, epilogue_of(lowering, node));
  }
  const Weights weights =
      convolution_weights(lowering, filters.view, lowering.graph.result(node).dtype);
  const Sliding sliding =
      sliding_over(lowering, node, filters, weights, x, zero(plan, weights.format->left));
  const Product product(weights, epilogue_of(lowering, node));
  if (const WinogradKernels* const method =
          choose_winograd(plan, sliding.window, weights, filters.view)) {
    return add_winograd(plan, *method, sliding.window, filters.view, product);
  }
  add_convolution(plan, sliding.window, sliding.filters, product);
}

const char* decline_conv(const Graph& graph, const Node& node) {
  const char* const reason = decline_filters(graph.operand(node, 1));
  return reason ? reason : unless_float(graph, node);
}

// Sums of this many products of bytes are exact in float32.
constexpr int64_t kMostExactTaps = 256;

void lower_integer_depthwise(Lowering& lowering, const Node& node, const Filters& filters) {
  Plan& plan = lowering.plan;
  const int64_t channels = filters.groups;
  std::vector<float> weights = constant_floats(plan, filters.by_tap());
  const std::vector<float> zeros =
      constant_floats(plan, broadcast(lowering.operand(node, 3), {channels}));
  for (size_t i = 0; i < weights.size(); ++i) weights[i] -= zeros[i % channels];
  const ByteOperand x =
      byte_operand(lowering, lowering.operand(node, 0), lowering.operand(node, 2), ffi::uint8);
  const Window window(lowering, node, foldable_image(lowering, channels_last(x.levels)),
                      filters.extent);
  add_depthwise_of_bytes(plan, window, weights, x.zero, epilogue_of(lowering, node));
}

// Filters of bytes with each tap filled up to whole words, by levels that are packed as zeros.
View in_whole_words(Plan& plan, const View& filters) {
  Shape shape = filters.shape;
  shape[2] = aligned(shape[2], 4);
  const View padded = plan.allocate(filters.dtype, shape);
  const char level = filters.dtype == ffi::uint8 ? '\x80' : 0;
  add_copy(plan, padded, plan.constant({level}, filters.dtype, {}));
  add_copy(plan, sliced(padded, 2, 0, filters.shape[2]), filters);
  return padded;
}

void lower_conv_integer(Lowering& lowering, const Node& node) {
  const Filters filters(lowering, node);
  const bool is_constant = lowering.plan.constant_data(filters.view);
  if (is_constant && filters.is_depthwise() && fixed(filters.view.shape[1]) <= kMostExactTaps &&
      lowering.plan.constant_data(lowering.operand(node, 3)))
    return lower_integer_depthwise(lowering, node, filters);

  const ProductFormat& format = byte_format(lowering.plan.kernels());
  const Weights weights = weights_in(
      lowering, format, is_constant ? filters.view : in_whole_words(lowering.plan, filters.view));
  const ByteOperand x =
      byte_operand(lowering, lowering.operand(node, 0), lowering.operand(node, 2), format.left);
  // Where the weights have zero points, the bytes that only fill words must be zeros.
  const std::optional<View> weights_zero = packed_zero(lowering, lowering.operand(node, 3));
  const Sliding sliding = sliding_over(lowering, node, filters, weights, x.levels,
                                       weights_zero ? std::nullopt : std::optional(x.zero));
  ZeroPointViews zeros{.left = broadcast(x.zero, {sliding.window.pixels()})};
  if (weights_zero) zeros.right = broadcast(*weights_zero, {lowering.operand(node, 1).shape[0]});
  add_convolution(lowering.plan, sliding.window, sliding.filters,
                  Product(weights, epilogue_of(lowering, node), zeros));
}

const char* decline_conv_integer(const Graph& graph, const Node& node) {
  const plugins::Value& weights = graph.operand(node, 1);
  if (std::ranges::count(weights.shape, plugins::Dim(0)) > 0) return "the weights are empty";
  return decline_filters(weights);
}

constexpr Operation kConvolutionOperations[] = {
    {.name = "conv", .lower = lower_conv, .decline = decline_conv, .has_epilogue = true},
    {.name = "conv_integer",
     .lower = lower_conv_integer,
     .decline = decline_conv_integer,
     .has_epilogue = true},
};

}  // namespace

Weights convolution_weights(Lowering& lowering, const View& filters, DType dtype) {
  if (are_changing(lowering.plan, filters)) {
    return packed_each_call(lowering.plan,
                            lowering.multiplies_in_bfloat16(dtype) ? kBfloats : kFloats, filters);
  }
  if (!lowering.plan.constant_data(filters) || filters.count() == 0) {
    return weights_in(lowering, kFloats, filters);
  }
  if (lowering.multiplies_in_bfloat16(dtype)) return weights_in(lowering, kBfloats, filters);
  // A panel of narrow weights is always whole.
  const bool stays_narrow =
      is_narrow_float(filters.dtype) && fixed(filters.shape[3]) >= 2 * Tiling::kStrip;
  return stays_narrow ? half_weights(lowering, filters, filters.dtype)
                      : weights_in(lowering, kFloats, filters);
}

View image_for(Lowering& lowering, const Weights& weights, const View& x, int64_t groups) {
  const View image = channels_last(x);
  const Size depth = ceil_div(image.shape.back(), groups);
  const int64_t multiple = weights.depth_multiple();
  if (groups == 1) return lowering.staged(image, weights.format->left, multiple);
  if (aligned(depth, multiple) == depth) return lowering.staged(image, weights.format->left, 1);

  Shape shape = image.shape;
  shape.back() = groups;
  shape.push_back(depth);
  const View padded =
      lowering.staged(reshape(lowering.plan, image, shape), weights.format->left, multiple);
  shape.pop_back();
  shape.back() = groups * padded.shape.back();
  return reshape(lowering.plan, padded, shape);
}

void add_convolution(Plan& plan, const Window& window, const Shape& filters,
                     const Product& product) {
  const View& image = window.image();
  const ConvolutionStep step{.window = window,
                             .matrix = window.is_pointwise()
                                           ? reshaped(image, {window.pixels(), image.shape.back()})
                                           : std::nullopt,
                             .filters = filters,
                             .product = product,
                             .product_bytes = product.scratch_bytes()};
  std::vector<View> uses = product.uses();
  uses.push_back(image);
  plan.add(product.kind("conv"), uses, step,
           step.product_bytes + window.scratch_bytes(Tiling::kMaxRows));
}

const char* decline_filters(const plugins::Value& weights) {
  if (weights.rank() > Window::kMaxAxes + 2) return "more than 3 spatial axes";
  return weights.shape[0].is_constant() ? nullptr : "the number of features is not fixed";
}

Operations convolution_operations() { return kConvolutionOperations; }

}  // namespace tenon::cpu
