// Reading an image between its pixels.
#pragma once

#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {

// The weight of a pixel at a distance, which is not negative.
Value linear_weight(Value distance);
Value cubic_weight(Value distance, double slope);

// Whether an i64 position lies on an axis of this length, and the nearest position that does.
Value is_inside(Value position, const Dim& length);
Value nearest_inside(Value position, const Dim& length);

// One of the pixels, along one axis, that make up a sample.
struct Tap {
  Value position;
  Value weight;
  Value counts;  // If set, the pixel has no effect where this is false, whatever it holds.
};
using Taps = std::vector<Tap>;

enum class Filter { kNearest, kLinear, kCubic };
Taps taps_around(Value coordinate, Filter filter);

// The taps for an image that is zero beyond its edges.
Taps with_zeros_outside(Taps taps, const Dim& length);

// Adds up the weighted pixels of images[batch, ..., channels], given the taps of each spatial axis.
// `batch` and the taps, which are in range where they count, broadcast together, and the result has
// their shape and then the channels.
Value blend(Value images, Value batch, const std::vector<Taps>& axes);
// The same with the greatest of them in place of their sum.
Value greatest_weighted(Value images, Value batch, const std::vector<Taps>& axes);

}  // namespace tenon::formats::onnx
