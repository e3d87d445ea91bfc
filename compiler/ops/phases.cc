// Along an axis of stride s, the positions of a transposed convolution fall into s phases, each of
// which sees its own taps. Neighbouring phases whose taps reach equally far are the features of one
// plain convolution, so the work is that of the convolution that is transposed.
#include "compiler/ops/phases.h"

#include <algorithm>
#include <numeric>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

// Past these, the program would be too long.
constexpr int64_t kLongestPhasedAxis = 4096, kMostPhasedConvolutions = 64;

// [groups * channels, features, ...] as [groups * features, channels, ...].
Value with_sides_swapped(Value weights, int64_t groups) {
  if (groups == 1) return move_axis(weights, 0, 1);
  Shape split = weights.shape(), swapped = split;
  split[0] = swapped[1] = floor_div(weights.dim(0), groups);
  split.insert(split.begin(), groups);
  swapped[0] = weights.dim(1) * groups;
  return reshape(move_axis(reshape(weights, split), 2, 1), swapped);
}

// One convolution of x, spread out by the strides, with the weights flipped.
Value as_one_convolution(Value x, Value weights, const Window& window, int64_t groups) {
  const size_t axes = window.strides.size();
  Window plain{Integers(axes, 1), window.dilations, {}, {}};
  Shape before(2), after(2);
  Integers interior(2);
  for (size_t i = 0; i < axes; ++i) {
    const Dim reach = (weights.dim(i + 2) - 1) * window.dilations[i];
    const Dim low = reach - window.low[i], high = reach - window.high[i];
    const bool only_pads = proves_less_equal(0, low) && proves_less_equal(0, high);
    plain.low.push_back(only_pads ? low : 0);
    plain.high.push_back(only_pads ? high : 0);
    before.push_back(only_pads ? 0 : low);
    after.push_back(only_pads ? 0 : high);
    interior.push_back(window.strides[i] - 1);
    if (weights.dim(i + 2) != 1) weights = flip(weights, i + 2);
  }
  return conv(pad(x, scalar_like(x, 0), before, after, interior),
              with_sides_swapped(weights, groups), plain, groups);
}

// Neighbouring phases of one axis.
struct PhaseRun {
  int64_t phases = 0;
  int64_t length = 0;  // The taps of each.
  int64_t reach = 0;   // How many inputs before its own position the last tap lies.
  Integers taps = {};  // For each phase, from its last to its first.
};

std::vector<PhaseRun> runs_of(int64_t extent, int64_t stride, int64_t dilation) {
  std::vector<Integers> taps(stride);
  for (int64_t tap = extent - 1; tap >= 0; --tap) taps[tap * dilation % stride].push_back(tap);
  std::vector<PhaseRun> runs;
  for (const Integers& own : taps) {
    const int64_t reach = own.empty() ? 0 : own[0] * dilation / stride;
    if (runs.empty() || runs.back().length != std::ssize(own) || runs.back().reach != reach)
      runs.push_back({.length = std::ssize(own), .reach = reach});
    ++runs.back().phases;
    runs.back().taps.insert(runs.back().taps.end(), own.begin(), own.end());
  }
  return runs;
}

// Its values are [batch, (position, phase)..., features], as the result will lie in memory.
class PhasedConvolution {
 public:
  PhasedConvolution(Value x, Value weights, const Window& window, int64_t groups)
      : x_(x), weights_(weights), window_(window), groups_(groups), axes_(x.rank() - 2) {}

  // Empty if the filters are of an unknown size, or have too many runs.
  Value build() {
    int64_t convolutions = 1;
    for (int i = 0; i < axes_; ++i) {
      const int64_t extent = weights_.dim(i + 2).constant().value_or(INT64_MAX);
      const int64_t stride = window_.strides[i], dilation = window_.dilations[i];
      if (std::max({extent, stride, dilation}) > kLongestPhasedAxis) return {};
      convolutions *= std::ssize(runs_.emplace_back(runs_of(extent, stride, dilation)));
      if (convolutions > kMostPhasedConvolutions) return {};
      overhangs_.push_back((extent - 1) * dilation / stride);
    }
    Shape whole{x_.dim(0)}, before(axes_ + 2), after(axes_ + 2);
    for (int i = 0; i < axes_; ++i) {
      const int64_t stride = window_.strides[i];
      whole.push_back(positions(i) * stride);
      const Dim full =
          (x_.dim(i + 2) - 1) * stride + (weights_.dim(i + 2) - 1) * window_.dilations[i] + 1;
      before[i + 1] = -window_.low[i];
      after[i + 1] = full - window_.high[i] - whole.back();
    }
    whole.push_back(features());
    return move_axis(pad(reshape(joined_runs({}), whole), scalar_like(x_, 0), before, after), -1,
                     1);
  }

 private:
  using Choice = std::vector<const PhaseRun*>;  // A run for each of the first axes.

  Dim positions(int axis) const { return x_.dim(axis + 2) + overhangs_[axis]; }
  Dim features() const { return weights_.dim(1) * groups_; }

  Value joined_runs(Choice choice) const {
    const int axis = static_cast<int>(choice.size());
    if (axis == axes_) return convolved(choice);
    Values parts;
    choice.push_back(nullptr);
    for (const PhaseRun& run : runs_[axis]) {
      choice.back() = &run;
      parts.push_back(joined_runs(choice));
    }
    return concat(parts, 2 + 2 * axis);
  }

  // [groups * phases * features, channels, taps...]
  Value filters(const Choice& choice, int64_t phases) const {
    Value chosen = weights_;
    Shape split{chosen.dim(0), chosen.dim(1)}, merged{chosen.dim(0), chosen.dim(1) * phases};
    Integers order{0}, taps_last;
    for (int i = 0; i < axes_; ++i) {
      const Integers& taps = choice[i]->taps;
      const int64_t count = std::ssize(taps), step = count > 1 ? taps[1] - taps[0] : 1;
      if (choice[i]->phases == 1 || choice[i]->length == 1) {
        chosen = slice_axis(chosen, i + 2, taps[0], count, step);
      } else {
        const Constant places = Constant::of_integers(abstract::int64, {count}, taps);
        chosen = gather(chosen, {x_.builder->constant(places)}, i + 2);
      }
      split.insert(split.end(), {choice[i]->phases, choice[i]->length});
      merged.push_back(choice[i]->length);
      order.push_back(2 + 2 * i);
      taps_last.push_back(3 + 2 * i);
    }
    order.push_back(1);
    order.insert(order.end(), taps_last.begin(), taps_last.end());
    if (phases > 1) chosen = reshape(transpose(reshape(chosen, split), order), merged);
    return with_sides_swapped(chosen, groups_);
  }

  Value convolved(const Choice& choice) const {
    Window plain{Integers(axes_, 1), {}, {}, {}};
    Shape places, counts, interleaved{x_.dim(0)};
    Integers order{0};
    int64_t phases = 1;
    for (int i = 0; i < axes_; ++i) {
      const PhaseRun& run = *choice[i];
      const int64_t dilation = window_.dilations[i];
      plain.dilations.push_back(dilation / std::gcd(dilation, window_.strides[i]));
      plain.low.push_back(run.reach);
      plain.high.push_back(overhangs_[i] - run.reach + (run.length - 1) * plain.dilations[i]);
      places.push_back(positions(i));
      counts.push_back(run.phases);
      interleaved.insert(interleaved.end(), {positions(i), run.phases});
      order.insert(order.end(), {1 + i, 1 + axes_ + i});
      phases *= run.phases;
    }
    interleaved.push_back(features());
    order.push_back(1 + 2 * axes_);
    if (std::ranges::count(choice, 0, &PhaseRun::length) > 0)
      return full(*x_.builder, interleaved, 0, x_.dtype());

    const auto with_last_axes = [&](const Shape& last) {
      Shape shape = prepended(x_.dim(0), places);
      shape.insert(shape.end(), last.begin(), last.end());
      return shape;
    };
    const Value sums = move_axis(conv(x_, filters(choice, phases), plain, groups_), 1, -1);
    const Value by_phase =
        move_axis(reshape(sums, with_last_axes({groups_, phases, weights_.dim(1)})), -2, -3);
    counts.push_back(features());
    return transpose(reshape(by_phase, with_last_axes(counts)), order);
  }

  Value x_, weights_;
  const Window& window_;
  int64_t groups_;
  int axes_;
  std::vector<std::vector<PhaseRun>> runs_;
  Integers overhangs_;  // The positions of each phase, beyond those of x.
};

}  // namespace

Value as_plain_convolutions(Value x, Value weights, const Window& window, int64_t groups) {
  const bool has_strides = window.strides != Integers(window.strides.size(), 1);
  const Value phased =
      has_strides ? PhasedConvolution(x, weights, window, groups).build() : Value();
  return phased ? phased : as_one_convolution(x, weights, window, groups);
}

}  // namespace tenon::compiler
