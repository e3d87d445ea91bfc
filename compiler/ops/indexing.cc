#include "compiler/ops/indexing.h"

#include <algorithm>

#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

// Beyond any size. Exporters write the extremes of int64 for "to the end".
constexpr int64_t kFar = int64_t{1} << 61;
// A step so long that it leaves any axis at once. Multiplying by it could overflow.
constexpr int64_t kFarStep = int64_t{1} << 48;

bool is_far_step(int64_t step) { return step <= -kFarStep || step >= kFarStep; }

Dim from_end(const Dim& position, const Dim& size) {
  return position + size * is_negative(position);
}

Dim clamped(const Dim& position, const Dim& size, const Dim& lowest, const Dim& highest) {
  if (position.constant() >= kFar) return highest;
  if (position.constant().value_or(0) <= -kFar) return lowest;
  return min(max(from_end(position, size), lowest), highest);
}

template <class Kind>
bool is(const Subscript& subscript) {
  return std::holds_alternative<Kind>(subscript);
}

bool is_mask(const Subscript& subscript) {
  return is<Value>(subscript) && std::get<Value>(subscript).dtype() == abstract::boolean;
}

int64_t axes_taken_by(const Subscript& subscript) {
  if (is_mask(subscript)) return std::get<Value>(subscript).rank();
  return !is<Ellipsis>(subscript) && !is<NewAxis>(subscript);
}

// For each axis of the mask, the positions of its true elements.
Values positions_of(Value mask, std::span<const Dim> sizes) {
  if (mask.rank() == 0) fail("a mask must have an axis\n  use where or cond");
  Builder& builder = *mask.builder;
  Dim count = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    builder.require(mask.dim(axis), Relation::kEqual, sizes[axis],
                    "a mask must have the sizes of the axes that it selects from");
    count = count * sizes[axis];
  }
  Values positions(sizes.size(), nonzero(reshape(mask, {count})));
  for (size_t axis = sizes.size() - 1; axis > 0; --axis) {
    const Value length = size(builder, sizes[axis]);
    positions[axis] = rem(positions[0], length);
    positions[0] = positions[0] / length;
  }
  return positions;
}

Subscripts without_masks(const Subscripts& subscripts, std::span<const Dim> shape) {
  Subscripts plain;
  for (const Subscript& subscript : subscripts) {
    const int64_t taken = axes_taken_by(subscript);
    if (is_mask(subscript)) {
      const Values positions = positions_of(std::get<Value>(subscript), shape.first(taken));
      plain.insert(plain.end(), positions.begin(), positions.end());
    } else {
      plain.push_back(subscript);
    }
    shape = shape.subspan(taken);
  }
  return plain;
}

// The subscripts with a whole range for each axis that they leave out. The ellipsis stays, since
// it parts index tensors even where it stands for no axis.
Subscripts completed(Subscripts subscripts, int64_t rank) {
  const int64_t ellipses = std::ranges::count_if(subscripts, is<Ellipsis>);
  int64_t used = 0;
  for (const Subscript& subscript : subscripts) used += axes_taken_by(subscript);
  if (ellipses > 1) fail("an index may have only one ellipsis");
  if (used > rank) fail("{} indices are too many for rank {}", used, rank);
  subscripts.insert(std::ranges::find_if(subscripts, is<Ellipsis>), rank - used, Range{});
  return subscripts;
}

// NumPy leaves the indexed axes in place if their subscripts are adjacent, and else puts them
// first.
bool are_adjacent(const Subscripts& subscripts) {
  const auto picks = [](const Subscript& each) { return is<Value>(each) || is<Dim>(each); };
  const auto first = std::ranges::find_if(subscripts, picks);
  return std::none_of(std::find_if_not(first, subscripts.end(), picks), subscripts.end(), picks);
}

}  // namespace

std::pair<Dim, Dim> resolve(const Range& range, const Dim& size) {
  if (range.step == 0) fail("a slice's step cannot be zero");
  const bool forwards = range.step > 0;
  const Dim lowest = forwards ? 0 : -1, highest = size + lowest;
  const Dim start = clamped(range.start.value_or(forwards ? -kFar : kFar), size, lowest, highest);
  const Dim stop = clamped(range.stop.value_or(forwards ? kFar : -kFar), size, lowest, highest);
  const Dim distance = max(forwards ? stop - start : start - stop, 0);
  if (is_far_step(range.step)) return {start, min(distance, 1)};
  const int64_t stride = std::abs(range.step);
  return {start, floor_div(distance + (stride - 1), stride)};
}

Selection select_from(Builder& builder, const Shape& shape, const Subscripts& given) {
  const Subscripts subscripts = without_masks(completed(given, shape.size()), shape);
  const bool adjacent = are_adjacent(subscripts);
  Selection selection;
  Integers indexed;
  Shape picked;
  size_t result_axis = 0;
  const auto take = [&](const Dim& start, const Dim& step, const Dim& length) {
    selection.starts.push_back(start);
    selection.steps.push_back(step);
    selection.window.push_back(length);
  };
  for (const Subscript& subscript : subscripts) {
    if (is<NewAxis>(subscript)) selection.result.push_back(1);
    if (is<NewAxis>(subscript) || is<Ellipsis>(subscript)) continue;
    const int64_t axis = selection.window.size();
    const Dim& size = shape[axis];
    if (const Value* index = std::get_if<Value>(&subscript)) {
      if (!is_integer(index->dtype()))
        fail("an index must be an integer, not {}", index->tensor().str());
      if (indexed.empty() && adjacent) {
        selection.axis = axis;
        result_axis = selection.result.size();
      }
      indexed.push_back(axis);
      selection.indices.push_back(as_index(*index));
      picked = broadcast_shapes(builder, picked, index->shape());
      take(0, 1, size);
      continue;
    }
    if (const Range* range = std::get_if<Range>(&subscript)) {
      const std::pair<Dim, Dim> span = resolve(*range, size);
      take(span.first, is_far_step(range->step) ? 1 : range->step, span.second);
      selection.result.push_back(span.second);
    } else {
      const Dim& position = std::get<Dim>(subscript);
      const std::string what = fmt::format("index {} is out of range for axis {} of {}",
                                           position.str(), axis, str(shape));
      builder.require(max(position + 1, -position), Relation::kLessEqual, size, what);
      take(from_end(position, size), 1, 1);
    }
    selection.permutation.push_back(axis);
    selection.gathered.push_back(selection.window.back());
  }
  const auto insert = [](auto& into, size_t at, const auto& items) {
    into.insert(into.begin() + at, items.begin(), items.end());
  };
  insert(selection.permutation, selection.axis, indexed);
  insert(selection.gathered, selection.axis, picked);
  insert(selection.result, result_axis, picked);
  return selection;
}

Value index(Value x, const Subscripts& subscripts) {
  const Selection selection = select_from(*x.builder, x.shape(), subscripts);
  x = transpose(slice(x, selection.starts, selection.steps, selection.window),
                selection.permutation);
  if (!selection.indices.empty()) x = gather(x, selection.indices, selection.axis);
  return reshape(x, selection.result);
}

}  // namespace tenon::compiler
