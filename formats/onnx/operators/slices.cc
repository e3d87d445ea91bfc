// Operators that cut a tensor or extend it.
#include <limits>

#include "compiler/ops/indexing.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"

namespace tenon::formats::onnx {
namespace {

// A list of sizes that is an attribute in old opsets and an input in new ones.
Shape listed_sizes(const Node& node, std::string_view attribute, size_t input) {
  return node.has_attribute(attribute) ? as_dims(node.integers(attribute)) : node.sizes(input);
}

Integers distinct_axes(Integers axes, int rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = normalise_axis(axis, rank);
    if (seen[axis]) fail("axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

// Exporters with 32-bit indices write the extremes of that type for "to the end".
Dim without_sentinel(const Dim& position, const Dim& size) {
  using Narrow = std::numeric_limits<int32_t>;
  using Wide = std::numeric_limits<int64_t>;
  if (size.constant()) return position;
  if (position == Narrow::max()) return Wide::max();
  return position == Narrow::min() || position == -Narrow::max() ? Wide::min() : position;
}

// Going backwards from before the first element gives that element, where NumPy gives none.
Dim not_before_first(const Dim& start, const Dim& size) {
  if (start.constant().value_or(0) < -kBeyondAnySize) return 0;
  if (start.constant() >= 0 || proves_less_equal(-1, start)) return start;
  return max(start, -size);
}

Value slice_node(const Node& node) {
  const Value x = node[0];
  const Shape from = listed_sizes(node, "starts", 1), to = listed_sizes(node, "ends", 2);
  const Integers axes =
      distinct_axes(node.known_list("axes", 3).value_or(range(std::ssize(from))), x.rank());
  const Integers strides = node.has(4) ? node.known_integers(4) : Integers(from.size(), 1);
  if (to.size() != from.size() || axes.size() != from.size() || strides.size() != from.size()) {
    fail("starts, ends, axes and steps must be equally long, but have {}, {}, {} and {} entries",
         from.size(), to.size(), axes.size(), strides.size());
  }
  Shape starts(x.rank(), 0), steps(x.rank(), 1), shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const Dim& size = x.dim(axis);
    Dim start = without_sentinel(from[i], size);
    if (strides[i] < 0) start = not_before_first(start, size);
    std::tie(starts[axis], shape[axis]) =
        resolve({start, without_sentinel(to[i], size), strides[i]}, size);
    if (!proves_less_equal(shape[axis], 1)) steps[axis] = strides[i];
  }
  return slice(x, starts, steps, shape);
}

Shape split_lengths(const Node& node, const Dim& total) {
  const auto count = static_cast<int64_t>(node.output_count());
  if (node.has_attribute("split") || node.has(1)) {
    if (Shape given = listed_sizes(node, "split", 1); !given.empty()) return given;
  }
  if (count == 0 || node.integer("num_outputs", count) != count)
    fail("num_outputs must be its number of outputs");
  if (node.opset < 18) return Shape(count, floor_div(total, count));
  const Dim most = floor_div(total + (count - 1), count);
  Shape lengths;
  for (int64_t i = 0; i < count; ++i) lengths.push_back(min(most, max(total - most * i, 0)));
  return lengths;
}

Values split(const Node& node) {
  const Value x = node[0];
  const int64_t axis = node.integer("axis", 0);
  const Shape lengths = split_lengths(node, x.dim(axis));
  if (lengths.size() != node.output_count())
    fail("{} lengths do not fit {} outputs", lengths.size(), node.output_count());
  Values parts;
  Dim start = 0;
  for (const Dim& length : lengths) {
    parts.push_back(slice_axis(x, axis, start, length));
    start += length;
  }
  node.builder.require(start, Relation::kEqual, x.dim(axis), "the parts do not add up to the axis");
  return parts;
}

// Extends one axis with copies of its own elements.
Value pad_with_copies(Value x, int64_t axis, const Dim& low, const Dim& high,
                      std::string_view mode) {
  Builder& builder = *x.builder;
  const Dim& length = x.dim(axis);
  builder.require(min(low + high, 1), Relation::kLessEqual, length,
                  "an empty axis has nothing to pad with");
  const auto source_of = [&](Value position) {
    if (mode == "edge") return nearest_inside(position, length);
    // A negative remainder counts from the end, which is what wrapping asks for.
    if (mode == "wrap") return rem(position, size(builder, max(length, 1)));
    const Value period = size(builder, max(2 * (length - 1), 1));
    const Value phase = rem(abs(position), period);
    return minimum(phase, period - phase);
  };
  const auto margin = [&](const Dim& first, const Dim& count) {
    return gather(x, {source_of(iota(builder, count) + size(builder, first))}, axis);
  };
  return concat({margin(-low, low), x, margin(length, high)}, axis);
}

Value pad_node(const Node& node) {
  Value x = node[0];
  const Shape pads = listed_sizes(node, node.opset < 2 ? "paddings" : "pads", 1);
  const Integers axes =
      distinct_axes(node.has(3) ? node.known_integers(3) : range(x.rank()), x.rank());
  if (pads.size() != 2 * axes.size())
    fail("pads must have {} entries, but is {}", 2 * axes.size(), str(pads));
  Shape low(x.rank(), 0), high(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[i + axes.size()];
  }
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const bool has_value = node.has(2) && element_count(node[2].shape()) != 0;
    return pad(x, has_value ? reshape(node[2], {}) : scalar_like(x, node.real("value", 0)), low,
               high);
  }
  for (const int64_t axis : axes) {
    const Dim before = max(low[axis], 0), after = max(high[axis], 0);
    const Dim cut = before - low[axis];
    x = slice_axis(x, axis, cut, x.dim(axis) - cut - (after - high[axis]));
    if (before != 0 || after != 0) x = pad_with_copies(x, axis, before, after, mode);
  }
  return x;
}

Value center_crop_pad(const Node& node) {
  const Value x = node[0];
  const Shape target = node.sizes(1);
  const Integers axes = distinct_axes(node.integers("axes", range(x.rank())), x.rank());
  if (target.size() != axes.size())
    fail("the shape must have {} entries, but is {}", axes.size(), str(target));
  Shape low(x.rank(), 0), high(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = target[i] - x.dim(axes[i]);
    low[axes[i]] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    high[axes[i]] = growth - low[axes[i]];
  }
  return pad(x, scalar_like(x, 0), low, high);
}

Value triangle(const Node& node) {
  const Value x = node[0];
  require_least_rank(x, 2, "the input");
  const Value diagonal = iota(node.builder, x.dim(-1)) - positions(node.builder, x.dim(-2), 0, 2);
  const Value k = node.has(1) ? reshape(node[1], {}) : size(node.builder, 0);
  return select(node.integer("upper", 1) ? less_equal(k, diagonal) : less_equal(diagonal, k), x,
                scalar_like(x, 0));
}

constexpr Operator kSlices[] = {
    {"CenterCropPad", center_crop_pad},
    {"Pad", pad_node},
    {"Slice", slice_node},
    {"Split", split},
    {"Trilu", triangle},
};

}  // namespace

Family slice_operators() { return kSlices; }

}  // namespace tenon::formats::onnx
