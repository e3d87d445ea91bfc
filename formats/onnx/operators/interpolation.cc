#include "formats/onnx/operators/interpolation.h"

namespace tenon::formats::onnx {
namespace {

// The work grows as the number of taps to this power.
constexpr size_t kMostBlendedAxes = 4;

// The two pieces of Keys' cubic convolution kernel, factored so that they are exactly 0 at the
// distances 1 and 2.
Value near_cubic_weight(Value d, double slope) { return (d - 1) * ((d * (slope + 2) - 1) * d - 1); }
Value far_cubic_weight(Value d, double slope) { return (d - 1) * (d - 2) * (d - 2) * slope; }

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
    tap.position = nearest_inside(tap.position, length);
  }
  return taps;
}

Value blend(Value images, Value batch, const std::vector<Taps>& axes,
            Value (*combine)(Value, Value)) {
  if (axes.size() > kMostBlendedAxes) {
    fail("at most {} spatial axes can be interpolated, not {}", kMostBlendedAxes, axes.size());
  }
  size_t corners = 1;
  for (const Taps& taps : axes) corners *= taps.size();
  Value total;
  for (size_t corner = 0; corner < corners; ++corner) {
    Values indices{batch};
    Value weight = scalar_like(images, 1);
    Value counts;
    size_t rest = corner;
    for (const Taps& taps : axes) {
      const Tap& tap = taps[rest % taps.size()];
      rest /= taps.size();
      indices.push_back(tap.position);
      weight = weight * tap.weight;
      if (tap.counts) counts = counts ? counts & tap.counts : tap.counts;
    }
    Value pixels = gather(images, indices, 0);
    if (counts) pixels = select(unsqueeze(counts, {-1}), pixels, scalar_like(pixels, 0));
    const Value term = pixels * unsqueeze(weight, {-1});
    total = total ? combine(total, term) : term;
  }
  return total;
}

}  // namespace tenon::formats::onnx
