#include "formats/onnx/operators/interpolation.h"

namespace tenon::formats::onnx {
namespace {

// The work grows as the number of taps to this power.
constexpr size_t kMostBlendedAxes = 4;

}  // namespace

Value linear_weight(Value distance) { return maximum(1 - distance, scalar_like(distance, 0)); }

// Keys' cubic convolution kernel, factored so that it is exactly 0 at the distances 1 and 2.
Value cubic_weight(Value distance, double slope) {
  const Value d = minimum(distance, scalar_like(distance, 2));
  const Value inner = (d - 1) * ((d * (slope + 2) - 1) * d - 1);
  const Value outer = (d - 1) * (d - 2) * (d - 2) * slope;
  return select(less(d, scalar_like(d, 1)), inner, outer);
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
  Taps taps;
  for (int offset = cubic ? -1 : 0; offset <= (cubic ? 2 : 1); ++offset) {
    const Value distance = abs(fraction - offset);
    taps.push_back({convert(below + offset, abstract::int64),
                    cubic ? cubic_weight(distance, -0.75) : linear_weight(distance)});
  }
  return taps;
}

Taps with_zeros_outside(Taps taps, const Dim& length) {
  for (auto& [position, weight] : taps) {
    weight = select(is_inside(position, length), weight, scalar_like(weight, 0));
    position = nearest_inside(position, length);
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
    size_t rest = corner;
    for (const Taps& taps : axes) {
      const Tap& tap = taps[rest % taps.size()];
      rest /= taps.size();
      indices.push_back(tap.position);
      weight = weight * tap.weight;
    }
    const Value term = gather(images, indices, 0) * unsqueeze(weight, {-1});
    total = total ? combine(total, term) : term;
  }
  return total;
}

}  // namespace tenon::formats::onnx
