// Convolution and pooling, with channels innermost. A result stays that way until something needs
// it otherwise, so a network is transposed only at its two ends.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/product.h"
#include "backends/cpu/window.h"

namespace tenon::cpu {
namespace {

Tensor channels_last(Plan& plan, const Tensor& x) {
  const Tensor image = permuted(x, with_last(x.rank(), 1));
  return image.has_unit_stride(x.rank() - 1) ? image : copied(plan, image);
}

Window window_of(Lowering& lowering, const Node& node, const Tensor& image,
                 std::span<const Size> extent) {
  const Shape result = lowering.result_shape(node), low = lowering.sizes.of(node.dims("low"));
  const std::vector<int64_t> strides = node.integers("strides"),
                             dilations = node.integers("dilations");
  std::vector<Window::Axis> axes;
  for (size_t i = 0; i < extent.size(); ++i) {
    axes.push_back({image.shape[i + 1], result[result.size() - extent.size() + i], extent[i],
                    low[i], strides[i], dilations[i]});
  }
  return {lowering.sizes, image, axes};
}

// A thread's scratch memory holds a pixel of padding, and a table for this many pixels.
Size table_bytes(Sizes& sizes, const Window& window, int64_t pixels) {
  return sizes.sum(sizes.round_up(window.image().shape.back(), 16) * sizeof(float),
                   window.taps() * pixels * sizeof(float*));
}

const float** prepare_table(float* scratch, int64_t channels, float padding) {
  std::fill_n(scratch, channels, padding);
  return reinterpret_cast<const float**>(scratch + round_up(channels, 16));
}

// Pooling, or with `weights` [taps, channels] a depthwise convolution. The result is
// the first of `uses`.
template <class Finish>
void add_window_fold(Plan& plan, const Window& window, Fold fold,
                     const std::optional<Tensor>& weights, std::vector<Tensor> uses,
                     Finish finish) {
  constexpr int64_t kPixels = 32;
  const Tensor result = uses[0];
  uses.push_back(window.image());
  if (weights) uses.push_back(*weights);
  plan.add(
      uses,
      [=](const Frame& frame) {
        const int64_t pixels = frame(window.pixels()), taps = frame(window.taps()),
                      channels = frame(window.image().shape.back());
        frame.team.run(
            divide_up(pixels, kPixels), kPixels * taps * (2 + channels / 32), [&](Share& share) {
              float* const padding = frame.scratch(share);
              const float** const table =
                  prepare_table(padding, channels, fold == Fold::kMax ? -INFINITY : 0);
              for (int64_t task; share.take(task);) {
                const int64_t first = task * kPixels, count = std::min(kPixels, pixels - first);
                window.locate(frame, first, count, padding, table);
                frame.kernels.fold_windows({fold, count, taps, channels, table,
                                            weights ? frame.data<float>(*weights) : nullptr,
                                            frame.data<float>(result) + first * channels});
                finish(frame, first, count, channels);
              }
            });
      },
      table_bytes(plan.sizes, window, kPixels));
}

// `filters` is [groups, taps, channels of a group, features of a group].
void add_convolution(Lowering& lowering, const Window& window, const Tensor& filters,
                     Epilogue epilogue) {
  Sizes& sizes = lowering.sizes;
  const Product product(float_weights(lowering, filters, false), std::move(epilogue));
  const std::optional<Tensor> matrix =
      window.is_pointwise()
          ? reshaped(sizes, window.image(), {window.pixels(), window.image().shape.back()})
          : std::nullopt;
  const Weights& weights = product.weights();
  const Size group_bytes = weights.form == Weights::Form::kStrided
                               ? weights.tensor.strides[0] * sizeof(float)
                               : weights.group_bytes;
  std::vector<Tensor> uses = product.uses();
  uses.push_back(window.image());
  lowering.plan.add(
      uses,
      [=, shape = filters.shape](const Frame& frame) {
        const int64_t taps = frame(shape[1]), depth = frame(shape[2]), features = frame(shape[3]);
        const Tiling tiling(frame, frame(shape[0]), frame(window.pixels()), features, taps * depth);
        frame.team.run(tiling.tasks, tiling.nanoseconds, [&](Share& share) {
          float* const padding = frame.scratch(share) + product.scratch_bytes() / sizeof(float);
          const float** const table =
              matrix ? nullptr : prepare_table(padding, frame(window.image().shape.back()), 0);
          PanelProduct left{.depth = depth,
                            .windows = table,
                            .a_pitch = matrix ? frame(matrix->strides[0]) : taps,
                            .taps = taps};
          for (int64_t task, located = -1; share.take(task);) {
            const Patch patch = tiling[task];
            if (matrix) {
              left.a = frame.data<float>(*matrix) + patch.row * left.a_pitch;
            } else if (std::exchange(located, patch.row) != patch.row) {
              window.locate(frame, patch.row, patch.rows, padding, table);
            }
            left.a_offset = patch.batch * depth;
            product.run(frame, patch, left,
                        frame.data(product.weights().tensor) + patch.batch * frame(group_bytes), 0,
                        patch.batch * features, frame.scratch(share));
          }
        });
      },
      sizes.sum(product.scratch_bytes(), table_bytes(sizes, window, Tiling::kMaxRows)));
}

void lower_conv(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const Tensor& weights = lowering.operand(node, 1);
  const int64_t groups = node.integer("groups"), features = weights.shape[0].factor / groups;
  const Window window = window_of(lowering, node, channels_last(plan, lowering.operand(node, 0)),
                                  std::span(weights.shape).subspan(2));
  const Tensor filters = permuted(
      reshape(plan, weights, {groups, features, weights.shape[1], window.taps()}), {0, 3, 2, 1});
  const Axes order = with_last(weights.rank(), 1);
  if (features != 1 || weights.shape[1] != 1)
    return add_convolution(lowering, window, filters, Epilogue(lowering, node, order));

  const Tensor taps = copied(plan, permuted(axes_of(filters, 0, 2), {1, 0}));
  const Epilogue epilogue(lowering, node, order, /*product_helps=*/false);
  add_window_fold(plan, window, Fold::kSum, taps, epilogue.uses(),
                  [epilogue](const Frame& frame, int64_t first, int64_t count, int64_t channels) {
                    epilogue.finish(frame, first, 0, count, channels);
                  });
}

const char* decline_conv(const Graph& graph, const Node& node) {
  const plugins::Value& weights = graph.operand(node, 1);
  if (weights.rank() > Window::kMaxAxes + 2) return "more than 3 spatial axes";
  return weights.shape[0].is_constant() ? unless_float32(graph, node)
                                        : "the number of features is not fixed";
}

// The filters of a plain convolution whose features are those of a transposed one at each phase of
// its strides: [groups, taps, channels of a group, phases and features of a group].
Tensor phase_filters(Plan& plan, const Tensor& weights, int64_t groups,
                     const std::vector<Window::Axis>& axes, const std::vector<int64_t>& strides,
                     const std::vector<int64_t>& dilations) {
  int64_t taps = 1, phases = 1, given = 1;
  for (size_t i = 0; i < axes.size(); ++i)
    taps *= axes[i].extent.factor, phases *= strides[i], given *= weights.shape[i + 2].factor;
  const int64_t channels = weights.shape[0].factor / groups, features = weights.shape[1].factor;
  std::vector<float> filters(groups * taps * channels * phases * features);
  const char* const data = plan.constant_data(weights);
  for (int64_t position = 0; position < given; ++position) {
    int64_t tap = 0, phase = 0;
    for (int64_t i = 0, inner = given; i < std::ssize(axes); ++i) {
      inner /= weights.shape[i + 2].factor;
      const int64_t reach = position / inner % weights.shape[i + 2].factor * dilations[i],
                    extent = axes[i].extent.factor;
      tap = tap * extent + extent - 1 - reach / strides[i];
      phase = phase * strides[i] + reach % strides[i];
    }
    for (int64_t channel = 0; channel < groups * channels; ++channel) {
      float* const to =
          &filters[(((channel / channels * taps + tap) * channels + channel % channels) * phases +
                    phase) *
                   features];
      for (int64_t f = 0; f < features; ++f)
        std::memcpy(to + f, data + ((channel * features + f) * given + position) * sizeof(float),
                    sizeof(float));
    }
  }
  return plan.constant(std::move(filters), {groups, taps, channels, phases * features});
}

// No zeros are multiplied: one convolution makes every phase, and views interleave and crop them.
void lower_conv_transpose(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  Sizes& sizes = lowering.sizes;
  const Tensor image = channels_last(plan, lowering.operand(node, 0));
  const Tensor& weights = lowering.operand(node, 1);
  const std::vector<int64_t> strides = node.integers("strides"),
                             dilations = node.integers("dilations");
  const int64_t groups = node.integer("groups");
  const int count = weights.rank() - 2;
  const Shape wanted = lowering.result_shape(node), low = sizes.of(node.dims("low")),
              high = sizes.of(node.dims("high"));

  std::vector<Window::Axis> axes;
  Shape starts;
  for (int i = 0; i < count; ++i) {
    // Further positions before and after give the zeros that a negative cut asks for.
    const int64_t before = divide_up(std::max<int64_t>(0, -low[i].factor), strides[i]),
                  after = divide_up(std::max<int64_t>(0, -high[i].factor), strides[i]);
    const int64_t reach = (weights.shape[i + 2].factor - 1) * dilations[i] / strides[i];
    axes.push_back({image.shape[i + 1], sizes.sum(image.shape[i + 1], before + reach + after),
                    reach + 1, before + reach, 1, 1});
    starts.push_back(low[i].factor + before * strides[i]);
  }
  const Window window(sizes, image, axes);
  const Tensor filters = phase_filters(plan, weights, groups, axes, strides, dilations);
  const Tensor phases = plan.allocate(ffi::float32, {window.pixels(), filters.shape[3] * groups});
  add_convolution(lowering, window, filters, Epilogue(phases));

  // From [batch, positions..., group, phases..., feature] to [batch, (position, phase)..., group,
  // feature].
  Shape split = {image.shape[0]}, joined = split;
  Axes order = {0};
  for (int i = 0; i < count; ++i) {
    split.push_back(axes[i].output);
    joined.push_back(axes[i].output * strides[i]);
    order.insert(order.end(), {1 + i, count + 2 + i});
  }
  split.push_back(groups);
  split.insert(split.end(), strides.begin(), strides.end());
  split.push_back(weights.shape[1]);
  joined.push_back(weights.shape[1] * groups);
  order.insert(order.end(), {count + 1, 2 * count + 2});
  Tensor result = reshape(plan, permuted(reshape(plan, phases, split), order), joined);
  for (int i = 0; i < count; ++i) result = sliced(sizes, result, i + 1, starts[i], wanted[i + 2]);
  lowering.define(node, permuted(result, inverse(with_last(count + 2, 1))));
}

const char* decline_conv_transpose(const Graph& graph, const Node& node) {
  const plugins::Value& weights = graph.operand(node, 1);
  if (!weights.constant || weights.shape[0] == 0 || weights.shape[1] == 0)
    return "its kernel is for constant weights";
  if (weights.rank() == 5 && node.integer("groups") > 1) return "groups in 3 spatial axes";
  for (const char* side : {"low", "high"}) {
    if (!std::ranges::all_of(node.dims(side), &plugins::Dim::is_constant))
      return "the padding is not fixed";
  }
  return decline_conv(graph, node);
}

void lower_pool(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const Shape extent = lowering.sizes.of(node.dims("window"));
  // The axis before the window's serves as channels, and any before that as the batch.
  const auto as_image = [&](const Shape& shape) {
    const auto spatial = shape.end() - std::ssize(extent),
               channel = spatial - (spatial != shape.begin());
    Shape image = {plan.sizes.product({shape.begin(), channel}),
                   plan.sizes.product({channel, spatial})};
    image.insert(image.end(), spatial, shape.end());
    return image;
  };
  const Tensor& x = lowering.operand(node, 0);
  const Shape shape = lowering.result_shape(node);
  const Window window =
      window_of(lowering, node, channels_last(plan, reshape(plan, x, as_image(x.shape))), extent);
  const Tensor result =
      plan.allocate(x.dtype, as_image(shape), with_last(window.image().rank(), 1));
  add_window_fold(plan, window, node.text("combine") == "max" ? Fold::kMax : Fold::kSum,
                  std::nullopt, {result}, [](auto&&...) {});
  lowering.define(node, reshape(plan, result, shape));
}

const char* decline_pool(const Graph& graph, const Node& node) {
  return node.dims("window").size() > Window::kMaxAxes ? "more than 3 spatial axes"
                                                       : unless_float32(graph, node);
}

constexpr Operation kWindowOperations[] = {
    {"conv", lower_conv, decline_conv, 0, true},
    {"conv_transpose", lower_conv_transpose, decline_conv_transpose},
    {"pool", lower_pool, decline_pool},
};

}  // namespace

Operations window_operations() { return kWindowOperations; }

}  // namespace tenon::cpu
