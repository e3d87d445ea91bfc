// A value inside a region: a strided view of one of its buffers. Transposes, slices, broadcasts and
// most reshapes only make another view, and a layout such as channels-last is only an order of
// axes.
#pragma once

#include <optional>

#include "backends/cpu/sizes.h"

namespace tenon::cpu {

using ffi::DType;
using Axes = std::vector<int>;

inline constexpr int kMaxRank = 8;

struct Tensor {
  DType dtype;
  int buffer = -1;
  Shape shape;
  Shape strides;  // In elements, as is the offset.
  Size offset = 0;
  bool is_whole = true;  // Whether it shows each element of its buffer once.

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t width() const { return static_cast<int64_t>(ffi::size_of(dtype)); }
  bool has_unit_stride(int axis) const { return strides[axis] == 1 || shape[axis] == 1; }
};

// 0, 1, ... rank - 1.
Axes row_major(int rank);
// The same with one axis moved to the end.
Axes with_last(int rank, int axis);
Axes inverse(const Axes& permutation);

// An order lists axes from the outermost in memory to the innermost.
Shape strides_for(Sizes& sizes, const Shape& shape, const Axes& order);
Axes memory_order(const Sizes& sizes, const Tensor& x);
bool is_dense(Sizes& sizes, const Tensor& x);

Tensor permuted(const Tensor& x, const Axes& permutation);
Tensor broadcast(Sizes& sizes, const Tensor& x, const Shape& shape);
Tensor sliced(Sizes& sizes, Tensor x, int axis, Size start, Size extent, Size step = 1);
// Only these axes, at position 0 of the others.
Tensor axes_of(Tensor x, int first, int end);
// Nothing, if that would take a copy.
std::optional<Tensor> reshaped(Sizes& sizes, const Tensor& x, const Shape& shape);

}  // namespace tenon::cpu
