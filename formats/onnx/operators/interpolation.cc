#include "formats/onnx/operators/interpolation.h"

#include "compiler/ops/images.h"

namespace tenon::formats::onnx {
namespace {

// The work grows as the number of taps to this power.
constexpr size_t kMostBlendedAxes = 4;

// The two pieces of Keys' cubic convolution kernel, factored so that they are exactly 0 at the
// distances 1 and 2.
Value near_cubic_weight(Value d, double slope) { return (d - 1) * ((d * (slope + 2) - 1) * d - 1); }
Value far_cubic_weight(Value d, double slope) { return (d - 1) * (d - 2) * (d - 2) * slope; }

// Each choice of one tap on every axis, with its position among all the pixels of the batch.
Taps corners_of(Value images, Value batch, const std::vector<Taps>& axes) {
  if (axes.size() > kMostBlendedAxes) {
    fail("at most {} spatial axes can be interpolated, not {}", kMostBlendedAxes, axes.size());
  }
  Taps corners{{.position = batch, .weight = scalar_like(images, 1)}};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const Value length = size(*images.builder, images.dim(axis + 1));
    Taps finer;
    for (const Tap& corner : corners) {
      for (const Tap& tap : axes[axis]) {
        Value counts = corner.counts ? corner.counts : tap.counts;
        if (corner.counts && tap.counts) counts = counts & tap.counts;
        finer.push_back({.position = corner.position * length + tap.position,
                         .weight = corner.weight * tap.weight,
                         .counts = counts});
      }
    }
    corners = std::move(finer);
  }
  return corners;
}

Value summed_corners(Value images, const Taps& corners) {
  Builder& builder = *images.builder;
  const Shape shape =
      broadcast_shapes(builder, corners[0].position.shape(), corners[0].weight.shape());
  const auto as_row = [&](Value x) {
    return reshape(broadcast(x, shape), {1, element_count(shape)});
  };
  const Value nowhere = size(builder, -1);
  Values indices, weights;
  for (const Tap& tap : corners) {
    indices.push_back(
        as_row(tap.counts ? select(tap.counts, tap.position, nowhere) : tap.position));
    weights.push_back(as_row(tap.weight));
  }
  const auto table = [](const Values& rows) { return transpose(concat(rows, 0), {1, 0}); };
  const Value sums =
      resample(as_matrix(images, images.rank() - 1), table(indices), table(weights), 0);
  return reshape(sums, joined({shape, {images.dim(-1)}}));
}

}  // namespace

Value linear_weight(Value distance) { return maximum(1 - distance, scalar_like(distance, 0)); }

Value cubic_weight(Value distance, double slope) {
  const Value d = minimum(distance, scalar_like(distance, 2));
  return select(less(d, scalar_like(d, 1)), near_cubic_weight(d, slope),
                far_cubic_weight(d, slope));
}

Value is_inside(Value position, const Dim& length) {
  return less_equal(scalar_like(position, 0), position) &
         less(position, size(*position.builder, length));
}

Value nearest_inside(Value position, const Dim& length) {
  return maximum(minimum(position, size(*position.builder, length - 1)), scalar_like(position, 0));
}

Taps taps_around(Value coordinate, Filter filter) {
  if (filter == Filter::kNearest) {
    return {{convert(round(coordinate), abstract::int64), scalar_like(coordinate, 1)}};
  }
  const bool cubic = filter == Filter::kCubic;
  const Value below = floor(coordinate), fraction = coordinate - below;
  // Each weight is one polynomial of the fraction, so that a sample that lies exactly on a pixel
  // has the derivative of the interval that starts there.
  constexpr double kSlope = -0.75;
  const Value rest = 1 - fraction;
  const Values weights =
      cubic ? Values{far_cubic_weight(1 + fraction, kSlope), near_cubic_weight(fraction, kSlope),
                     near_cubic_weight(rest, kSlope), far_cubic_weight(1 + rest, kSlope)}
            : Values{rest, fraction};
  Taps taps;
  for (const Value& weight : weights) {
    const auto offset = static_cast<double>(std::ssize(taps) - (cubic ? 1 : 0));
    taps.push_back({.position = convert(below + offset, abstract::int64), .weight = weight});
  }
  return taps;
}

Taps with_zeros_outside(Taps taps, const Dim& length) {
  for (Tap& tap : taps) {
    tap.counts = is_inside(tap.position, length);
    tap.weight = select(tap.counts, tap.weight, scalar_like(tap.weight, 0));
  }
  return taps;
}

Value blend(Value images, Value batch, const std::vector<Taps>& axes) {
  return summed_corners(images, corners_of(images, batch, axes));
}

Value greatest_weighted(Value images, Value batch, const std::vector<Taps>& axes) {
  Value greatest;
  for (const Tap& corner : corners_of(images, batch, axes)) {
    const Value term = summed_corners(images, {corner});
    greatest = greatest ? maximum(greatest, term) : term;
  }
  return greatest;
}

}  // namespace tenon::formats::onnx
