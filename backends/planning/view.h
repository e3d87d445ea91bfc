// Where a value lies inside a region: a strided view of one of its buffers. Transposes, slices,
// broadcasts and most reshapes only make another view, and a layout such as channels-last is only
// an order of axes.
#pragma once

#include <optional>

#include "backends/planning/sizes.h"

namespace tenon::planning {

using ffi::DType;
using Axes = std::vector<int>;

struct View {
  DType dtype;  // As it is stored, which need not be the dtype of the graph's value.
  int buffer = -1;
  Shape shape;
  Shape strides;  // In elements, as is the offset.
  Size offset = 0;
  bool is_whole = true;  // Whether it shows each element of its buffer once.

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t width() const { return static_cast<int64_t>(ffi::size_of(dtype)); }
  Size count() const { return product(shape); }
  bool has_unit_stride(int axis) const { return strides[axis] == 1 || shape[axis] == 1; }
  // Whether its elements are consecutive, in row-major order.
  bool is_dense() const;

  friend bool operator==(const View&, const View&) = default;
};

// An order lists axes from the outermost in memory to the innermost. This one is 0, 1, ... rank
// - 1.
Axes row_major(int rank);
// The same with one axis moved to the end.
Axes with_last(int rank, int axis);
Axes inverse(const Axes& permutation);
Axes memory_order(const View& x);
// Without gaps, by default in row-major order.
Shape dense_strides(const Shape& shape, const Axes& order = {});

View permuted(const View& x, const Axes& permutation);
View broadcast(const View& x, const Shape& shape);
View sliced(View x, int axis, Size start, Size extent, Size step = 1);
// Only these axes, at position 0 of the others.
View axes_of(View x, int first, int end);
// Nothing, if that would take a copy.
std::optional<View> reshaped(const View& x, const Shape& shape);

// The result of a `copy`, `reshape`, `transpose`, `broadcast` or `slice` of x. Nothing for any
// other node, or if that would take a copy.
std::optional<View> rearranged(SizeTable& sizes, const plugins::Node& node, const View& x,
                               const Shape& result);

}  // namespace tenon::planning
