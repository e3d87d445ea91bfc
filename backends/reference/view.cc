#include "backends/reference/view.h"

#include <algorithm>
#include <cstring>

namespace tenon::reference {
namespace {

Integers dense_strides(const Integers& shape, DType dtype) {
  Integers strides(shape.size());
  int64_t stride = ffi::size_of(dtype);
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

// The stride on an axis of `target`, once the view is broadcast to that.
int64_t broadcast_stride(const View& view, const Integers& target, size_t axis) {
  const int64_t own = static_cast<int64_t>(axis + view.rank()) - std::ssize(target);
  if (own < 0 || view.shape[own] == 1) return 0;
  if (view.shape[own] != target[axis]) {
    throw Error("ValueError", "cannot broadcast " + ffi::describe(view.dtype, view.shape) + " to " +
                                  ffi::describe(view.dtype, target));
  }
  return view.strides[own];
}

struct Loop {
  int64_t length = 1;
  std::array<int64_t, kMaxViews> strides{};

  bool continues(const Loop& inner) const {
    for (size_t i = 0; i < kMaxViews; ++i) {
      if (strides[i] != inner.strides[i] * inner.length) return false;
    }
    return true;
  }
};

// Outermost first. Axes that every view walks as one are merged, which makes the rows long.
std::vector<Loop> plan_loops(const Integers& shape, std::initializer_list<View> views) {
  std::vector<Loop> loops(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Loop loop{shape[axis]};
    for (size_t i = 0; i < views.size(); ++i) {
      loop.strides[i] = broadcast_stride(views.begin()[i], shape, axis);
    }
    if (loop.length == 1) continue;
    if (loops.back().length == 1 || loops.back().continues(loop)) {
      loops.back() = {loops.back().length * loop.length, loop.strides};
    } else {
      loops.push_back(loop);
    }
  }
  return loops;
}

void run_loops(std::span<const Loop> loops, const Rows& first,
               const std::function<void(const Rows&, int64_t)>& visit) {
  if (loops.size() == 1) return visit(first, loops[0].length);
  Rows rows = first;
  for (int64_t index = 0; index < loops[0].length; ++index) {
    for (size_t i = 0; i < kMaxViews; ++i) {
      rows[i].data = first[i].data + index * loops[0].strides[i];
    }
    run_loops(loops.subspan(1), rows, visit);
  }
}

template <size_t kWidth>
void copy_elements(Row from, Row to, int64_t length) {
  for (int64_t i = 0; i < length; ++i) std::memcpy(to.at(i), from.at(i), kWidth);
}

}  // namespace

View::View(void* dense, DType dtype, Integers shape)
    : data(static_cast<char*>(dense)),
      dtype(dtype),
      shape(std::move(shape)),
      strides(dense_strides(this->shape, dtype)) {}

View::View(ffi::TensorView tensor)
    : View(tensor.data(), tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}) {
  for (size_t axis = 0; axis < tensor.strides().size(); ++axis) {
    // An axis that is never stepped along may have any stride, however large.
    strides[axis] = shape[axis] > 1 ? tensor.strides()[axis] * int64_t(ffi::size_of(dtype)) : 0;
  }
}

int64_t View::size() const {
  if (std::count(shape.begin(), shape.end(), 0)) return 0;
  int64_t product = 1;
  for (const int64_t extent : shape) product *= extent;
  return product;
}

View View::broadcast(const Integers& target) const {
  View view(data, dtype, target);
  for (size_t axis = 0; axis < target.size(); ++axis) {
    view.strides[axis] = broadcast_stride(*this, target, axis);
  }
  return view;
}

View View::slice(size_t axis, int64_t start, int64_t count, int64_t step) const {
  View view = *this;
  view.shape[axis] = count;
  if (view.size() > 0) view.data += start * strides[axis];
  view.strides[axis] = count > 1 ? strides[axis] * step : 0;
  return view;
}

View View::expand(size_t axis, size_t count) const {
  View view = *this;
  view.shape.insert(view.shape.begin() + axis, count, 1);
  view.strides.insert(view.strides.begin() + axis, count, 0);
  return view;
}

View View::split(size_t axis, int64_t outer) const {
  View view = expand(axis);
  view.shape[axis] = outer;
  view.shape[axis + 1] = shape[axis] / outer;
  view.strides[axis] = strides[axis] * view.shape[axis + 1];
  return view;
}

void for_each_row(const Integers& shape, std::initializer_list<View> views,
                  const std::function<void(const Rows&, int64_t)>& visit) {
  if (std::count(shape.begin(), shape.end(), 0)) return;
  const std::vector<Loop> loops = plan_loops(shape, views);
  Rows rows{};
  for (size_t i = 0; i < views.size(); ++i) {
    rows[i] = {views.begin()[i].data, loops.back().strides[i]};
  }
  run_loops(loops, rows, visit);
}

void copy_row(Row from, Row to, int64_t length, size_t width) {
  if (from.stride == width && to.stride == width) {
    std::memmove(to.data, from.data, length * width);
  } else if (width == 1) {
    copy_elements<1>(from, to, length);
  } else if (width == 2) {
    copy_elements<2>(from, to, length);
  } else if (width == 4) {
    copy_elements<4>(from, to, length);
  } else {
    copy_elements<8>(from, to, length);
  }
}

void copy(const View& from, const View& to) {
  // A transpose is copied in bands, so that the cache lines which one row reads serve the next too.
  constexpr int64_t kBand = 32;
  if (to.size() > 0 && from.rank() > 1 && from.shape.back() > kBand &&
      std::abs(from.strides.back()) > 64) {
    for (int64_t start = 0; start < to.shape.back(); start += kBand) {
      const int64_t count = std::min(kBand, to.shape.back() - start);
      copy(from.slice(from.rank() - 1, start, count), to.slice(to.rank() - 1, start, count));
    }
    return;
  }
  for_each_row(to.shape, {from, to}, [&](const Rows& rows, int64_t length) {
    copy_row(rows[0], rows[1], length, ffi::size_of(to.dtype));
  });
}

}  // namespace tenon::reference
