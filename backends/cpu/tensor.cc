#include "backends/cpu/tensor.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::cpu {
namespace {

// Neighbouring axes that step through memory as one.
struct Run {
  Size extent, stride;
};

std::vector<Run> runs_of(Sizes& sizes, const Tensor& x) {
  std::vector<Run> runs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] == 1) continue;
    if (!runs.empty() && runs.back().stride == sizes.product(x.shape[axis], x.strides[axis])) {
      runs.back() = {sizes.product(runs.back().extent, x.shape[axis]), x.strides[axis]};
    } else {
      runs.push_back({x.shape[axis], x.strides[axis]});
    }
  }
  return runs;
}

}  // namespace

Axes row_major(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes with_last(int rank, int axis) {
  Axes axes = row_major(rank);
  std::rotate(axes.begin() + axis, axes.begin() + axis + 1, axes.end());
  return axes;
}

Axes inverse(const Axes& permutation) {
  Axes axes(permutation.size());
  for (int i = 0; i < std::ssize(axes); ++i) axes[permutation[i]] = i;
  return axes;
}

Shape strides_for(Sizes& sizes, const Shape& shape, const Axes& order) {
  Shape strides(shape.size());
  Size stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = sizes.product(stride, shape[*axis]);
  }
  return strides;
}

// Axes along which x does not move keep their places.
Axes memory_order(const Sizes& sizes, const Tensor& x) {
  Axes order = row_major(x.rank()), places = order;
  std::erase_if(places, [&](int axis) { return x.shape[axis] == 1 || x.strides[axis] == 0; });
  std::vector<std::pair<double, int>> ranked;
  for (const int axis : places) ranked.emplace_back(-std::abs(sizes.guess(x.strides[axis])), axis);
  std::ranges::sort(ranked);
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = ranked[i].second;
  return order;
}

bool is_dense(Sizes& sizes, const Tensor& x) {
  const std::vector<Run> runs = runs_of(sizes, x);
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

Tensor permuted(const Tensor& x, const Axes& permutation) {
  Tensor view = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    view.shape[axis] = x.shape[permutation[axis]];
    view.strides[axis] = x.strides[permutation[axis]];
  }
  return view;
}

Tensor broadcast(Sizes& sizes, const Tensor& x, const Shape& shape) {
  Tensor view = x;
  view.shape.insert(view.shape.begin(), shape.size() - x.rank(), 1);
  view.strides.insert(view.strides.begin(), shape.size() - x.rank(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.shape[axis] == shape[axis]) continue;
    view.strides[axis] = sizes.product(view.strides[axis], sizes.advances(view.shape[axis]));
    view.is_whole = false;
  }
  view.shape = shape;
  return view;
}

Tensor sliced(Sizes& sizes, Tensor x, int axis, Size start, Size extent, Size step) {
  if (start == 0 && step == 1 && extent == x.shape[axis]) return x;
  x.offset = sizes.sum(x.offset, sizes.product(start, x.strides[axis]));
  x.shape[axis] = extent;
  // A step that is never taken may be huge.
  x.strides[axis] = extent == 1 || extent == 0 ? 0 : sizes.product(x.strides[axis], step);
  x.is_whole = false;
  return x;
}

Tensor axes_of(Tensor x, int first, int end) {
  x.shape = Shape(x.shape.begin() + first, x.shape.begin() + end);
  x.strides = Shape(x.strides.begin() + first, x.strides.begin() + end);
  x.is_whole = false;
  return x;
}

// Runs are matched with axes from either end. The last run needs no proof, which matters because
// the host names a product of symbols by a new symbol.
std::optional<Tensor> reshaped(Sizes& sizes, const Tensor& x, const Shape& shape) {
  Tensor view = x;
  view.shape = shape;
  view.strides.assign(shape.size(), 0);
  const auto spread = [&](Size stride, size_t first, size_t end) {
    while (end-- > first) {
      view.strides[end] = stride;
      stride = sizes.product(stride, shape[end]);
    }
  };
  const auto extent = [&](size_t first, size_t end) {
    return sizes.product(std::span(shape).subspan(first, end - first));
  };

  const std::vector<Run> all = runs_of(sizes, x);
  std::span<const Run> runs = all;
  size_t first = 0, end = shape.size();
  for (size_t cut = first; runs.size() > 1 && cut <= end; ++cut) {
    if (extent(first, cut) != runs.front().extent) continue;
    spread(runs.front().stride, std::exchange(first, cut), cut);
    runs = runs.subspan(1);
  }
  for (size_t cut = end; runs.size() > 1 && cut-- > first;) {
    if (extent(cut, end) != runs.back().extent) continue;
    spread(runs.back().stride, cut, std::exchange(end, cut));
    runs = runs.first(runs.size() - 1);
  }
  if (runs.size() > 1) return std::nullopt;
  spread(runs.empty() ? 1 : runs[0].stride, first, end);
  return view;
}

}  // namespace tenon::cpu
