#include "compiler/passes/causality.h"

#include <algorithm>

#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

constexpr int kDeepestMask = 8;

// An integer tensor whose element in row i and column j is `row * i + column * j + offset`.
struct Plane {
  int64_t row = 0, column = 0;
  Dim offset;
};

Dim size_from_end(Value x, int axis) { return x.rank() >= axis ? x.dim(-axis) : Dim(1); }

// A vector that counts up by one, in whichever shape, gives its first element.
std::optional<Dim> counts_from(Value x, int depth) {
  if (depth == kDeepestMask) return std::nullopt;
  if (is_a(x, kIota)) return Dim(0);
  if (is_a(x, kReshape)) return counts_from(x.operand(0), depth + 1);
  if (const std::optional<Integers> known = known_integers(x); known && !known->empty()) {
    const auto skips = [](int64_t a, int64_t b) { return a == INT64_MAX || b != a + 1; };
    return std::ranges::adjacent_find(*known, skips) == known->end()
               ? std::optional<Dim>(known->front())
               : std::nullopt;
  }
  return in_either_order(x, kAdd, [&](Value a, Value b) -> std::optional<Dim> {
    const std::optional<Shape>& offset = b.tensor().elements();
    const std::optional<Dim> first =
        offset && offset->size() == 1 ? counts_from(a, depth + 1) : std::nullopt;
    return first ? std::optional(*first + offset->front()) : std::nullopt;
  });
}

std::optional<Plane> as_plane(Value x, const Dim& rows, const Dim& columns, int depth = 0) {
  if (depth == kDeepestMask || x.dtype() != abstract::int64) return std::nullopt;
  if (const std::optional<Shape>& elements = x.tensor().elements();
      elements && elements->size() == 1) {
    return Plane{0, 0, elements->front()};
  }
  if (const std::optional<Dim> first = counts_from(x, depth)) {
    const Dim count = element_count(x.shape());
    if (count == columns && size_from_end(x, 1) == columns) return Plane{0, 1, *first};
    if (count == rows && size_from_end(x, 2) == rows) return Plane{1, 0, *first};
    return std::nullopt;
  }
  if (is_a(x, kBroadcast)) return as_plane(x.operand(0), rows, columns, depth + 1);
  if (!is_a(x, kAdd) && !is_a(x, kSub)) return std::nullopt;
  const std::optional<Plane> a = as_plane(x.operand(0), rows, columns, depth + 1),
                             b = as_plane(x.operand(1), rows, columns, depth + 1);
  if (!a || !b) return std::nullopt;
  const int sign = is_a(x, kAdd) ? 1 : -1;
  return Plane{a->row + sign * b->row, a->column + sign * b->column, a->offset + sign * b->offset};
}

bool is_constant_triangle(Value condition, const Dim& rows, const Dim& columns, bool visible) {
  if (size_from_end(condition, 2) != rows || size_from_end(condition, 1) != columns) return false;
  const int64_t height = *rows.constant(), width = *columns.constant();
  const std::string_view flags = condition.constant()->bytes();
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    const bool sees = i % width <= i / width % height + width - height;
    if ((flags[i] != 0) != (sees == visible)) return false;
  }
  return true;
}

}  // namespace

bool is_causal(Value condition, const Dim& rows, const Dim& columns, bool visible) {
  const auto keeps_plane = [](Value x) {
    return size_from_end(x, 1) == size_from_end(x.operand(0), 1) &&
           size_from_end(x, 2) == size_from_end(x.operand(0), 2);
  };
  while (is_a(condition, kNot) || is_a(condition, kBroadcast) ||
         (is_a(condition, kReshape) && keeps_plane(condition))) {
    visible ^= is_a(condition, kNot);
    condition = condition.operand(0);
  }
  if (condition.constant()) return is_constant_triangle(condition, rows, columns, visible);
  if (!is_a(condition, kLess) && !is_a(condition, kLessEqual)) return false;
  try {
    const std::optional<Plane> low = as_plane(condition.operand(!visible), rows, columns),
                               high = as_plane(condition.operand(visible), rows, columns);
    // A column is visible where low <= high, or low < high.
    const bool strict = is_a(condition, kLess) == visible;
    return low && high && high->row - low->row == 1 && high->column - low->column == -1 &&
           high->offset - low->offset - strict == columns - rows;
  } catch (const abstract::Error&) {
    return false;  // An offset overflows.
  }
}

}  // namespace tenon::compiler
