#include "backends/cpu/plan/walk.h"

#include <algorithm>
#include <cstring>

namespace tenon::cpu {
namespace {

template <int kWidth>
void copy_elements(Lines to, Lines from, int64_t rows, int64_t columns) {
  if (columns <= 4 && rows > columns && to.row != 0) {
    std::swap(to.row, to.column);
    std::swap(from.row, from.column);
    std::swap(rows, columns);
  }
  for (int64_t row = 0; row < rows; ++row, to.data += to.row, from.data += from.row) {
    if (from.column == 0 && to.column == kWidth) {
      char value[kWidth];
      std::memcpy(value, from.data, kWidth);
      char run[32];
      constexpr int64_t kRun = sizeof run / kWidth;
      for (int64_t i = 0; i < kRun; ++i) std::memcpy(run + i * kWidth, value, kWidth);
      int64_t at = 0;
      for (; at + kRun <= columns; at += kRun) std::memcpy(to.data + at * kWidth, run, sizeof run);
      for (; at < columns; ++at) std::memcpy(to.data + at * kWidth, value, kWidth);
    } else {
      for (int64_t i = 0; i < columns; ++i)
        std::memcpy(to.data + i * to.column, from.data + i * from.column, kWidth);
    }
  }
}

// If an operand's neighbours lie along an outer axis, makes that the rows, and says so.
bool bring_transposed_axis_in(Nest& nest) {
  const int last = nest.rank - 1;
  for (int i = 0; i < nest.count; ++i) {
    for (int axis = 0; axis < last && std::abs(nest.steps[last][i]) > 8; ++axis) {
      if (nest.steps[axis][i] <= 0 || nest.steps[axis][i] > 8) continue;
      std::swap(nest.shape[axis], nest.shape[last - 1]);
      std::swap_ranges(nest.steps[axis], nest.steps[axis] + nest.count, nest.steps[last - 1]);
      return true;
    }
  }
  return false;
}

bool repeats_first_operand(const Nest& nest) {
  for (int axis = 0; axis < nest.rank; ++axis) {
    if (nest.shape[axis] > 1 && nest.steps[axis][0] == 0) return true;
  }
  return false;
}

}  // namespace

int64_t Nest::size() const {
  int64_t product = 1;
  for (int axis = 0; axis < rank; ++axis) product *= shape[axis];
  return product;
}

void Nest::advance(int64_t index, int axes, char** pointers) const {
  for (int axis = axes - 1; axis >= 0 && index > 0; index /= shape[axis--]) {
    for (int i = 0; i < count; ++i) pointers[i] += index % shape[axis] * steps[axis][i];
  }
}

void Nest::visit_from(char* const* pointers, BlockVisitor visit) const {
  int64_t planes = 1;
  for (int axis = 0; axis < rank - 2; ++axis) planes *= shape[axis];
  visit_planes(pointers, 0, planes, visit);
}

void Nest::visit_planes(char* const* pointers, int64_t first, int64_t planes,
                        BlockVisitor visit) const {
  const int last = rank - 1;
  const int64_t run = rank > 2 ? shape[last - 2] : 1;
  for (const int64_t end = first + planes; first < end;) {
    char* starts[kMaxOperands];
    std::copy_n(pointers, count, starts);
    advance(first, rank - 2, starts);
    Lines lines[kMaxOperands];
    for (int i = 0; i < count; ++i) lines[i] = {starts[i], steps[last - 1][i], steps[last][i]};
    for (const int64_t stop = std::min(end, (first / run + 1) * run); first < stop; ++first) {
      visit(lines, shape[last - 1], shape[last]);
      for (int i = 0; i < count && rank > 2; ++i) lines[i].data += steps[last - 2][i];
    }
  }
}

Walk::Walk(std::vector<View> tensors) : tensors_(tensors) {
  for (View& x : tensors_) {
    x.shape.clear();
    x.strides.clear();
  }
  for (int axis = 0; axis < tensors[0].rank(); ++axis) {
    const Size extent = tensors[0].shape[axis];
    if (extent == 1) continue;
    bool joins = tensors_[0].rank() > 0;
    for (size_t i = 0; joins && i < tensors.size(); ++i) {
      joins = tensors_[i].strides.back() == extent * tensors[i].strides[axis];
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      View& x = tensors_[i];
      if (!joins) {
        x.shape.push_back(1);
        x.strides.emplace_back();
      }
      x.shape.back() = x.shape.back() * extent;
      x.strides.back() = tensors[i].strides[axis];
    }
  }
  for (View& x : tensors_) {
    if (x.rank() == 0) x.shape = x.strides = {1};
  }
}

Walk Walk::by_first(std::vector<View> tensors) {
  const Axes order = memory_order(tensors[0]);
  for (View& x : tensors) x = permuted(x, order);
  return Walk(std::move(tensors));
}

Nest Walk::nest(const Frame& frame) const {
  Nest nest;
  nest.rank = 0;
  nest.count = static_cast<int>(tensors_.size());
  for (int i = 0; i < nest.count; ++i) nest.data[i] = frame.data(tensors_[i]);
  for (int axis = 0; axis < tensors_[0].rank(); ++axis) {
    const int64_t extent = frame(tensors_[0].shape[axis]);
    if (extent == 1) continue;
    const auto step = [&](int i) { return frame(tensors_[i].strides[axis]) * tensors_[i].width(); };
    bool joins = nest.rank > 0;
    for (int i = 0; joins && i < nest.count; ++i)
      joins = nest.steps[nest.rank - 1][i] == extent * step(i);
    if (!joins) nest.shape[nest.rank++] = 1;
    nest.shape[nest.rank - 1] *= extent;
    for (int i = 0; i < nest.count; ++i) nest.steps[nest.rank - 1][i] = step(i);
  }
  if (nest.rank < 2) {
    nest.shape[1] = nest.rank == 1 ? nest.shape[0] : 1;
    nest.shape[0] = 1;
    for (int i = 0; i < nest.count; ++i) {
      nest.steps[1][i] = nest.rank == 1 ? nest.steps[0][i] : tensors_[i].width();
      nest.steps[0][i] = 0;
    }
    nest.rank = 2;
  }
  return nest;
}

void Walk::spread(const Frame& frame, int cost, BlockVisitor visit) const {
  constexpr int64_t kBlock = 8192;
  Nest all = nest(frame);
  const int64_t size = all.size();
  if (size == 0) return;
  if (size <= kShort || repeats_first_operand(all)) return all.visit_from(all.data, visit);

  const int last = all.rank - 1;
  const bool is_transposing = bring_transposed_axis_in(all);
  const int64_t rows = all.shape[last - 1], columns = all.shape[last];
  if (const int64_t together = kBlock / (rows * columns); together > 1) {
    const int64_t planes = size / (rows * columns);
    return frame.team.for_each(
        divide_up(planes, together), together * 8 + kBlock * (cost + 2) / 32, [&](int64_t task) {
          const int64_t first = task * together;
          all.visit_planes(all.data, first, std::min(together, planes - first), visit);
        });
  }
  const int64_t strip = rows <= 4 ? kBlock / 16 : 64;
  const int64_t width = std::min(columns, is_transposing ? strip : kBlock);
  const int64_t height = std::min(rows, is_transposing ? kBlock / width / 16 * 16 : kBlock / width);
  const int64_t across = divide_up(columns, width), per_plane = across * divide_up(rows, height);
  frame.team.for_each(
      size / (rows * columns) * per_plane, 20 + width * height * (cost + 2) / 32,
      [&](int64_t block) {
        const int64_t row = block % per_plane / across * height, column = block % across * width;
        char* starts[kMaxOperands];
        for (int i = 0; i < all.count; ++i)
          starts[i] = all.data[i] + row * all.steps[last - 1][i] + column * all.steps[last][i];
        all.advance(block / per_plane, last - 1, starts);
        Lines lines[kMaxOperands];
        for (int i = 0; i < all.count; ++i)
          lines[i] = {starts[i], all.steps[last - 1][i], all.steps[last][i]};
        visit(lines, std::min(height, rows - row), std::min(width, columns - column));
      });
}

void copy_lines(const Kernels& kernels, Lines to, Lines from, int64_t rows, int64_t columns,
                int64_t width) {
  if (rows == 0 || columns == 0) return;
  if (width == 4 && from.column > 4 && rows * columns >= 16 &&
      kernels.weave(to, from, rows, columns))
    return;
  if (to.column == width && from.column == width && columns > 2) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to.data + row * to.row, from.data + row * from.row, columns * width);
  } else if (width == 4 && to.column == 4 && from.row == 4 && rows > 2 && columns > 2) {
    kernels.transpose(to, from, rows, columns);
  } else if (width == 1 && to.column == 1 && from.row == 1 && rows >= 16 && columns >= 16) {
    kernels.transpose_bytes(to, from, rows, columns);
  } else {
    (width == 4   ? copy_elements<4>
     : width == 8 ? copy_elements<8>
     : width == 1 ? copy_elements<1>
                  : copy_elements<2>)(to, from, rows, columns);
  }
}

void add_copy(Plan& plan, const View& to, const View& from) {
  const std::vector<View> both = {to, broadcast(from, to.shape)};
  plan.add("copy", both, [walk = Walk::by_first(both), width = to.width()](const Frame& frame) {
    walk.run(frame, 1, [&](const Lines* lines, int64_t rows, int64_t columns) {
      copy_lines(frame.kernels, lines[0], lines[1], rows, columns, width);
    });
  });
}

View copied(Plan& plan, const View& x, const Axes& order) {
  View copy = plan.allocate(x.dtype, x.shape, order);
  add_copy(plan, copy, x);
  return copy;
}

View dense(Plan& plan, const View& x) {
  View result = x.is_dense() ? x : copied(plan, x);
  result.strides = dense_strides(x.shape);
  return result;
}

View reshape(Plan& plan, const View& x, const Shape& shape) {
  const std::optional<View> view = reshaped(x, shape);
  return view ? *view : *reshaped(copied(plan, x), shape);
}

View as_rows(Plan& plan, const View& x) {
  const Shape shape = {product(std::span(x.shape).first(x.rank() - 1)), x.shape.back()};
  return reshape(plan, x.has_unit_stride(x.rank() - 1) ? x : copied(plan, x), shape);
}

}  // namespace tenon::cpu
