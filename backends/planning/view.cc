#include "backends/planning/view.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::planning {
namespace {

// Neighbouring axes that step through memory as one.
struct Run {
  Size extent, stride;
};

std::vector<Run> runs_of(const View& x) {
  std::vector<Run> runs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] == 1) continue;
    if (!runs.empty() && runs.back().stride == x.shape[axis] * x.strides[axis]) {
      runs.back() = {runs.back().extent * x.shape[axis], x.strides[axis]};
    } else {
      runs.push_back({x.shape[axis], x.strides[axis]});
    }
  }
  return runs;
}

}  // namespace

bool View::is_dense() const {
  const std::vector<Run> runs = runs_of(*this);
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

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

// Axes along which x does not move keep their places.
Axes memory_order(const View& x) {
  Axes order = row_major(x.rank()), places = order;
  std::erase_if(places, [&](int axis) { return x.shape[axis] == 1 || x.strides[axis] == 0; });
  std::vector<std::pair<double, int>> ranked;
  for (const int axis : places) ranked.emplace_back(-std::abs(x.strides[axis].guess()), axis);
  std::ranges::sort(ranked);
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = ranked[i].second;
  return order;
}

Shape dense_strides(const Shape& shape, const Axes& order) {
  Shape strides(shape.size());
  Size stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const size_t axis = order.empty() ? i : order[i];
    strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return strides;
}

View permuted(const View& x, const Axes& permutation) {
  View view = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    view.shape[axis] = x.shape[permutation[axis]];
    view.strides[axis] = x.strides[permutation[axis]];
  }
  return view;
}

View broadcast(const View& x, const Shape& shape) {
  View view = x;
  view.shape.insert(view.shape.begin(), shape.size() - x.rank(), 1);
  view.strides.insert(view.strides.begin(), shape.size() - x.rank(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.shape[axis] == shape[axis]) continue;
    // A symbolic extent may turn out to be 1, and be stretched.
    view.strides[axis] = view.strides[axis] * at_most(2, view.shape[axis]);
    view.is_whole = false;
  }
  view.shape = shape;
  return view;
}

View sliced(View x, int axis, Size start, Size extent, Size step) {
  if (start == 0 && step == 1 && extent == x.shape[axis]) return x;
  x.offset = x.offset + start * x.strides[axis];
  x.shape[axis] = extent;
  // A step that is never taken may be huge.
  x.strides[axis] = extent == 1 || extent == 0 ? 0 : x.strides[axis] * step;
  x.is_whole = false;
  return x;
}

View axes_of(View x, int first, int end) {
  x.shape = Shape(x.shape.begin() + first, x.shape.begin() + end);
  x.strides = Shape(x.strides.begin() + first, x.strides.begin() + end);
  x.is_whole = false;
  return x;
}

// Runs are matched with axes from either end. The last run needs no proof, which matters because
// the host names a product of symbols by a new symbol.
std::optional<View> reshaped(const View& x, const Shape& shape) {
  View view = x;
  view.shape = shape;
  view.strides.assign(shape.size(), 0);
  const auto spread = [&](Size stride, size_t first, size_t end) {
    while (end-- > first) {
      view.strides[end] = stride;
      stride = stride * shape[end];
    }
  };
  const auto extent = [&](size_t first, size_t end) {
    return product(std::span(shape).subspan(first, end - first));
  };

  const std::vector<Run> all = runs_of(x);
  std::span<const Run> runs = all;
  size_t first = 0, end = shape.size();
  for (size_t cut = first; runs.size() > 1 && cut <= end; ++cut) {
    if (extent(first, cut) != runs.front().extent) continue;
    spread(runs.front().stride, first, cut);
    first = cut;
    runs = runs.subspan(1);
  }
  for (size_t cut = end; runs.size() > 1 && cut-- > first;) {
    if (extent(cut, end) != runs.back().extent) continue;
    spread(runs.back().stride, cut, end);
    end = cut;
    runs = runs.first(runs.size() - 1);
  }
  if (runs.size() > 1) return std::nullopt;
  spread(runs.empty() ? 1 : runs[0].stride, first, end);
  return view;
}

std::optional<View> rearranged(SizeTable& sizes, const plugins::Node& node, const View& x,
                               const Shape& result) {
  if (node.op == "copy") return x;
  if (node.op == "reshape") return reshaped(x, result);
  if (node.op == "broadcast") return broadcast(x, result);
  if (node.op == "transpose") {
    const std::vector<int64_t> permutation = node.integers("permutation");
    return permuted(x, Axes(permutation.begin(), permutation.end()));
  }
  if (node.op != "slice") return std::nullopt;
  const Shape starts = sizes.of(node.dims("starts")), steps = sizes.of(node.dims("steps"));
  View part = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    part = sliced(part, axis, starts[axis], result[axis], steps[axis]);
  }
  return part;
}

}  // namespace tenon::planning
