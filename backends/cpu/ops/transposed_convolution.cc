// A transposed convolution as plain ones. Along an axis of stride s, the result's positions fall
// into s phases, each of which sees its own taps. Neighbouring phases whose taps reach equally far
// are the features of one convolution. So no zero is multiplied, which an infinite input would turn
// to NaN.
#include <algorithm>
#include <numeric>

#include "backends/cpu/ops/convolution.h"
#include "backends/cpu/ops/window_fold.h"
#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

// Some neighbouring phases of one axis.
struct Phases {
  int64_t first, count;
  int64_t taps;   // Of each.
  int64_t reach;  // How many inputs before its own position the last tap lies.
};

struct SpatialAxis {
  // The filter's positions that belong to a phase, in order.
  std::vector<int64_t> taps_of(int64_t phase) const {
    std::vector<int64_t> taps;
    for (int64_t tap = 0; tap < extent; ++tap) {
      if (tap * dilation % stride == phase) taps.push_back(tap);
    }
    return taps;
  }

  std::vector<Phases> runs() const {
    std::vector<Phases> runs;
    for (int64_t phase = 0; phase < stride; ++phase) {
      const std::vector<int64_t> taps = taps_of(phase);
      const int64_t reach = taps.empty() ? 0 : taps.back() * dilation / stride;
      if (runs.empty() || runs.back().taps != std::ssize(taps) || runs.back().reach != reach) {
        runs.push_back({.first = phase, .count = 0, .taps = std::ssize(taps), .reach = reach});
      }
      ++runs.back().count;
    }
    return runs;
  }

  int64_t extent, stride, dilation;
  Size input;
  // Further positions before and after give the zeros that a negative cut asks for.
  int64_t before;
  Size positions;  // Of each phase.
};

// Calls `visit` for each choice of one index below each count, in row-major order.
void for_each_choice(const std::vector<int64_t>& counts,
                     const std::function<void(const std::vector<int64_t>&)>& visit) {
  const int64_t total =
      std::accumulate(counts.begin(), counts.end(), int64_t{1}, std::multiplies());
  std::vector<int64_t> choice(counts.size());
  for (int64_t index = 0; index < total; ++index) {
    int64_t rest = index;
    for (size_t axis = counts.size(); axis-- > 0; rest /= counts[axis]) {
      choice[axis] = rest % counts[axis];
    }
    visit(choice);
  }
}

class TransposedConvolution {
 public:
  TransposedConvolution(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        plan_(lowering.plan),
        node_(node),
        x_(lowering.operand(node, 0)),
        given_(lowering.operand(node, 1)),
        weights_(constant_floats(plan_, given_)),
        groups_(node.integer("groups")),
        channels_(fixed(given_.shape[0]) / groups_),
        features_(fixed(given_.shape[1])) {
    for (int i = 0; i < given_.rank() - 2; ++i) {
      SpatialAxis axis{.extent = fixed(given_.shape[i + 2]),
                       .stride = node.integers("strides")[i],
                       .dilation = node.integers("dilations")[i],
                       .input = x_.shape[i + 2]};
      const auto beyond = [&](const char* side) {
        return divide_up(std::max<int64_t>(0, -node.integers(side)[i]), axis.stride);
      };
      axis.before = beyond("low");
      axis.positions = axis.input + (axis.before + beyond("high") +
                                     (axis.extent - 1) * axis.dilation / axis.stride);
      axes_.push_back(axis);
    }
  }

  void lower() {
    // [batch, (position, phase)..., group, feature], first with each pair apart.
    Shape split = {x_.shape[0]}, joined = split;
    std::vector<std::vector<Phases>> runs;
    std::vector<int64_t> counts;
    for (const SpatialAxis& axis : axes_) {
      split.insert(split.end(), {axis.positions, axis.stride});
      joined.push_back(axis.positions * axis.stride);
      runs.push_back(axis.runs());
      counts.push_back(std::ssize(runs.back()));
    }
    split.insert(split.end(), {groups_, features_});
    joined.push_back(groups_ * features_);
    const View whole = plan_.allocate(ffi::float32, split);

    for_each_choice(counts, [&](const std::vector<int64_t>& choice) {
      std::vector<Phases> phases;
      View part = whole;
      for (int i = 0; i < std::ssize(axes_); ++i) {
        phases.push_back(runs[i][choice[i]]);
        part = sliced(part, 2 + 2 * i, phases[i].first, phases[i].count);
      }
      const bool has_taps = std::ranges::count(phases, 0, &Phases::taps) == 0;
      add_copy(plan_, part, has_taps ? convolve(phases) : zero(plan_, ffi::float32));
    });

    View result = *reshaped(whole, joined);
    const Shape wanted = lowering_.result_shape(node_);
    for (int i = 0; i < std::ssize(axes_); ++i) {
      const int64_t start = node_.integers("low")[i] + axes_[i].before * axes_[i].stride;
      result = sliced(result, i + 1, start, wanted[i + 2]);
    }
    lowering_.define(node_, permuted(result, inverse(with_last(result.rank(), 1))));
  }

 private:
  // [groups, taps, channels of a group, phases and features of a group], with the taps reversed.
  View filters_of(const std::vector<Phases>& phases) const {
    std::vector<int64_t> tap_counts, phase_counts;
    int64_t taps = 1, columns = features_, given_taps = 1;
    for (size_t i = 0; i < axes_.size(); ++i) {
      tap_counts.push_back(phases[i].taps);
      phase_counts.push_back(phases[i].count);
      taps *= phases[i].taps;
      columns *= phases[i].count;
      given_taps *= axes_[i].extent;
    }
    std::vector<float> filters(groups_ * taps * channels_ * columns);
    int64_t column = 0;
    for_each_choice(phase_counts, [&](const std::vector<int64_t>& phase) {
      std::vector<std::vector<int64_t>> own;
      for (size_t i = 0; i < axes_.size(); ++i) {
        own.push_back(axes_[i].taps_of(phases[i].first + phase[i]));
      }
      int64_t row = 0;
      for_each_choice(tap_counts, [&](const std::vector<int64_t>& tap) {
        int64_t position = 0;
        for (size_t i = 0; i < axes_.size(); ++i) {
          position = position * axes_[i].extent + own[i].rbegin()[tap[i]];
        }
        for (int64_t channel = 0; channel < groups_ * channels_; ++channel) {
          const int64_t line = (channel / channels_ * taps + row) * channels_ + channel % channels_;
          for (int64_t f = 0; f < features_; ++f) {
            filters[line * columns + column + f] =
                weights_[(channel * features_ + f) * given_taps + position];
          }
        }
        ++row;
      });
      column += features_;
    });
    return plan_.constant(filters, {groups_, taps, channels_, columns});
  }

  // Returns [batch, (position, phase)..., group, feature].
  View convolve(const std::vector<Phases>& phases) {
    const int count = static_cast<int>(axes_.size());
    std::vector<Window::Axis> sliding;
    // The product gives [batch, positions..., group, phases..., feature].
    Shape shape = {x_.shape[0]};
    Axes order = {0};
    for (int i = 0; i < count; ++i) {
      const SpatialAxis& axis = axes_[i];
      sliding.push_back({.input = axis.input,
                         .output = axis.positions,
                         .extent = phases[i].taps,
                         .low = axis.before + phases[i].reach,
                         .stride = 1,
                         .dilation = axis.dilation / std::gcd(axis.dilation, axis.stride)});
      shape.push_back(axis.positions);
      order.insert(order.end(), {1 + i, count + 2 + i});
    }
    shape.push_back(groups_);
    for (const Phases& each : phases) shape.push_back(each.count);
    shape.push_back(features_);
    order.insert(order.end(), {count + 1, 2 * count + 2});

    const View filters = filters_of(phases);
    const Window plain(channels_last(x_), sliding);
    const View sums = plan_.allocate(ffi::float32, {plain.pixels(), filters.shape[3] * groups_});
    if (folds_windows(plan_.kernels(), filters.shape)) {
      add_folded_convolution(lowering_, plain, filters, Epilogue(sums));
    } else {
      const Weights weights =
          convolution_weights(lowering_, filters, lowering_.graph.result(node_).dtype);
      const Window window(image_for(lowering_, weights, x_, groups_), sliding);
      add_convolution(plan_, window, filters.shape, Product(weights, Epilogue(sums)));
    }
    return permuted(reshape(plan_, sums, shape), order);
  }

  Lowering& lowering_;
  Plan& plan_;
  const Node& node_;
  const View x_, given_;
  const std::vector<float> weights_;
  const int64_t groups_, channels_, features_;
  std::vector<SpatialAxis> axes_;
};

void lower_conv_transpose(Lowering& lowering, const Node& node) {
  TransposedConvolution(lowering, node).lower();
}

const char* decline_conv_transpose(const Graph& graph, const Node& node) {
  const plugins::Value& weights = graph.operand(node, 1);
  if (!weights.constant || weights.shape[0] == 0 || weights.shape[1] == 0) {
    return "its kernel is for constant weights";
  }
  if (weights.rank() == 5 && node.integer("groups") > 1) return "groups in 3 spatial axes";
  for (const char* side : {"low", "high"}) {
    if (!std::ranges::all_of(node.dims(side), &plugins::Dim::is_constant)) {
      return "the padding is not fixed";
    }
  }
  const char* const reason = decline_filters(weights);
  return reason ? reason : unless_float(graph, node);
}

constexpr Operation kTransposedOperations[] = {
    {.name = "conv_transpose", .lower = lower_conv_transpose, .decline = decline_conv_transpose},
};

}  // namespace

Operations transposed_convolution_operations() { return kTransposedOperations; }

}  // namespace tenon::cpu
