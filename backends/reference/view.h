// Tensors with any strides, and the one loop that walks them. Most kernels only choose views.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

#include "tenon/ffi/tensor.h"

namespace tenon::reference {

using ffi::DType;
using ffi::Error;
using Integers = std::vector<int64_t>;

struct View {
  View(ffi::TensorView tensor);
  View(const ffi::Tensor& tensor) : View(ffi::TensorView(tensor)) {}
  View(void* dense, DType dtype, Integers shape);

  size_t rank() const { return shape.size(); }
  int64_t size() const;

  // Stretched as in NumPy. Throws if it cannot be.
  View broadcast(const Integers& target) const;
  // `count` positions of an axis, from `start`, `step` apart.
  View slice(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  // With `count` new axes of size 1 before `axis`.
  View expand(size_t axis, size_t count = 1) const;
  // With an axis split in two, of which the first has the size `outer`.
  View split(size_t axis, int64_t outer) const;

  char* data;
  DType dtype;
  Integers shape;
  Integers strides;  // In bytes.
};

// Where a run of elements begins, and the bytes from one to the next.
struct Row {
  char* data;
  int64_t stride;

  char* at(int64_t index) const { return data + index * stride; }
  Row from(int64_t index) const { return {at(index), stride}; }
  template <class T>
  T& get(int64_t index) const {
    return *reinterpret_cast<T*>(at(index));
  }
};

inline constexpr size_t kMaxViews = 4;
using Rows = std::array<Row, kMaxViews>;

// Broadcasts the views to a shape and walks them together in row-major order, in runs of `length`.
void for_each_row(const Integers& shape, std::initializer_list<View> views,
                  const std::function<void(const Rows&, int64_t length)>& visit);

void copy_row(Row from, Row to, int64_t length, size_t width);

// Copies the bits of `from`, broadcast to the shape of `to`.
void copy(const View& from, const View& to);

}  // namespace tenon::reference
