// `group_norm`, for an image whose channels are outermost or innermost.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/ops/window.h"
#include "backends/cpu/plan/epilogue.h"

namespace tenon::cpu {
namespace {

// Of the elements of one group, gathered from parts that each have their own pivot.
class Moments {
 public:
  explicit Moments(float origin) : origin_(origin) {}

  void add(int64_t count, float pivot, Deviations part) {
    const double gap = pivot - origin_, n = static_cast<double>(count);
    count_ += n;
    sum_ += part.sum + n * gap;
    squares_ += part.squares + (2.0 * part.sum + n * gap) * gap;
  }

  double mean() const { return origin_ + sum_ / count_; }
  double inverse_spread(double epsilon) const {
    const double variance = (squares_ - sum_ * sum_ / count_) / count_;
    return 1 / std::sqrt(std::max(variance, 0.0) + epsilon);
  }

 private:
  double origin_, count_ = 0, sum_ = 0, squares_ = 0;
};

struct GroupNormTerms {
  // What Rescaling takes. The shift makes up for the rounding of the mean.
  struct Channel {
    float centre, factor, shift;
  };

  Channel of(const Frame& frame, int64_t channel, double mean, double inverse_spread) const {
    float own_scale, own_bias;
    std::memcpy(&own_scale, frame.data(scale) + channel * 4, 4);
    std::memcpy(&own_bias, frame.data(bias) + channel * 4, 4);
    const double factor = own_scale * inverse_spread;
    const auto centre = static_cast<float>(mean);
    return {.centre = centre,
            .factor = static_cast<float>(factor),
            .shift = static_cast<float>(own_bias - (mean - centre) * factor)};
  }

  View scale, bias;  // Dense float32.
  int64_t groups;
  double epsilon;
};

// Each group is one run of memory, which a thread reads twice.
struct PlanarGroupNorm {
  void operator()(const Frame& frame) const {
    const int64_t depth = frame(x.shape[1]) / terms.groups, pixels = frame(x.shape[2]);
    const int64_t length = depth * pixels;
    if (length == 0) return;
    frame.team.for_each(frame(x.shape[0]) * terms.groups, 50 + length / 4, [&](int64_t run) {
      const float* const from = frame.data<float>(x) + run * length;
      const float pivot = frame.kernels.fold(Fold::kSum, from, length) / static_cast<float>(length);
      Moments moments(pivot);
      moments.add(length, pivot, frame.kernels.row_deviations(from, length, pivot));
      const double mean = moments.mean(), inverse_spread = moments.inverse_spread(terms.epsilon);
      for (int64_t i = 0; i < depth; ++i) {
        const GroupNormTerms::Channel channel =
            terms.of(frame, run % terms.groups * depth + i, mean, inverse_spread);
        frame.kernels.rescale({.x = from + i * pixels,
                               .rows = 1,
                               .columns = pixels,
                               .centre = &channel.centre,
                               .factor = &channel.factor,
                               .shift = &channel.shift,
                               .out = frame.data<float>(result) + run * length + i * pixels});
      }
    });
  }

  View x, result;  // Dense [batch, channels, pixels].
  GroupNormTerms terms;
};

// Takes the deviations of each band of pixels, gathers them by group, and then rescales the bands.
struct InterleavedGroupNorm {
  static constexpr int64_t kBand = 64;
  static constexpr int64_t kRowsAtOnce = 12;

  void operator()(const Frame& frame) const {
    const int64_t batch = frame(x.shape[0]), pixels = frame(x.shape[1]),
                  channels = frame(x.shape[2]);
    const int64_t bands = divide_up(pixels, kBand), pitch = frame(x.strides[1]);
    if (pixels == 0 || channels == 0) return;
    const int64_t nanoseconds = 20 + std::min(pixels, kBand) * channels / 16;
    frame.team.for_each(batch * bands, nanoseconds, [&](int64_t task) {
      const int64_t first = task % bands * kBand;
      float* const sums = frame.data<float>(deviations) + task * 2 * channels;
      frame.kernels.column_deviations(pixel_at(frame, task / bands, first), pitch,
                                      std::min(kBand, pixels - first), channels, sums,
                                      sums + channels);
    });
    frame.team.for_each(
        batch * terms.groups, 20 + (bands + 2) * channels / terms.groups,
        [&](int64_t task) { gather(frame, task / terms.groups, task % terms.groups); });

    const Epilogue::Call finishing(epilogue, frame);
    frame.team.run(batch * bands, 2 * nanoseconds, [&](Share& share) {
      for (int64_t task; share.take(task);) {
        const int64_t item = task / bands, end = std::min(pixels, (task % bands + 1) * kBand);
        const float* const own = frame.data<float>(by_channel) + item * 3 * channels;
        for (int64_t first = task % bands * kBand; first < end; first += kRowsAtOnce) {
          const int64_t row = item * pixels + first, rows = std::min(kRowsAtOnce, end - first);
          frame.kernels.rescale({.x = pixel_at(frame, item, first),
                                 .pitch = pitch,
                                 .rows = rows,
                                 .columns = channels,
                                 .centre = own,
                                 .factor = own + channels,
                                 .shift = own + 2 * channels,
                                 .is_per_column = true,
                                 .out = frame.scratch(share),
                                 .out_pitch = channels});
          finishing.finish(frame.scratch(share), channels, row, rows, channels);
          finishing.run_chain(row, 0, rows, channels);
        }
      }
    });
  }

  const float* pixel_at(const Frame& frame, int64_t item, int64_t pixel) const {
    return frame.data<float>(x) + item * frame(x.strides[0]) + pixel * frame(x.strides[1]);
  }

  void gather(const Frame& frame, int64_t item, int64_t group) const {
    const int64_t pixels = frame(x.shape[1]), channels = frame(x.shape[2]);
    const int64_t depth = channels / terms.groups, begin = group * depth, end = begin + depth;
    const float* sums = frame.data<float>(deviations) + item * frame(deviations.strides[0]);
    Moments moments(pixel_at(frame, item, 0)[begin]);
    for (int64_t first = 0; first < pixels; first += kBand, sums += 2 * channels) {
      const float* const pivots = pixel_at(frame, item, first);
      for (int64_t i = begin; i < end; ++i) {
        moments.add(std::min(kBand, pixels - first), pivots[i], {sums[i], sums[channels + i]});
      }
    }
    const double mean = moments.mean(), inverse_spread = moments.inverse_spread(terms.epsilon);
    float* const own = frame.data<float>(by_channel) + item * 3 * channels;
    for (int64_t i = begin; i < end; ++i) {
      const GroupNormTerms::Channel channel = terms.of(frame, i, mean, inverse_spread);
      own[i] = channel.centre;
      own[channels + i] = channel.factor;
      own[2 * channels + i] = channel.shift;
    }
  }

  View x;  // [batch, pixels, channels]
  GroupNormTerms terms;
  View deviations;  // [batch, bands, 2, channels]
  View by_channel;  // [batch, 3, channels]
  Epilogue epilogue;
};

void lower_group_norm(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const auto operand = [&](size_t i) { return lowering.computed(lowering.operand(node, i)); };
  const View x = operand(0);
  const GroupNormTerms terms{.scale = dense(plan, operand(1)),
                             .bias = dense(plan, operand(2)),
                             .groups = node.integer("groups"),
                             .epsilon = node.real("epsilon")};
  const Size batch = x.shape[0], channels = x.shape[1];
  const Size pixels = product(std::span(x.shape).subspan(2));
  if (x.strides[1] != 1 || channels == 1) {
    const PlanarGroupNorm step{.x = *reshaped(dense(plan, x), {batch, channels, pixels}),
                               .result = lowering.allocate_result(node, ffi::float32),
                               .terms = terms};
    return plan.add(node.op, {step.x, step.result, terms.scale, terms.bias}, step);
  }
  const InterleavedGroupNorm step{
      .x = reshape(plan, channels_last(x), {batch, pixels, channels}),
      .terms = terms,
      .deviations = plan.allocate(
          ffi::float32, {batch, ceil_div(pixels, InterleavedGroupNorm::kBand), 2, channels}),
      .by_channel = plan.allocate(ffi::float32, {batch, 3, channels}),
      .epilogue = {lowering, node, with_last(x.rank(), 1)}};
  std::vector<View> uses = step.epilogue.uses();
  uses.insert(uses.end(), {step.x, terms.scale, terms.bias, step.deviations, step.by_channel});
  plan.add(node.op, uses, step, channels * (InterleavedGroupNorm::kRowsAtOnce * sizeof(float)));
}

constexpr Operation kGroupNormOperations[] = {
    {.name = "group_norm",
     .lower = lower_group_norm,
     .decline = unless_float,
     .has_epilogue = true},
};

}  // namespace

Operations group_norm_operations() { return kGroupNormOperations; }

}  // namespace tenon::cpu
