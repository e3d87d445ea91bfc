// Operators that read or write at positions given as a tensor.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

Value gather_node(const Node& node) {
  const Value x = node[0], indices = node[1];
  const int64_t axis = node.integer("axis", 0);
  // One known position is a slice, which copies nothing.
  if (indices.rank() == 0 && is_integer(indices.dtype()) && indices.tensor().elements()) {
    return pick(x, axis, as_sizes(indices)[0]);
  }
  return gather(x, {indices}, axis);
}

Value gather_elements_node(const Node& node) {
  return gather_elements(node[0], node[1], node.integer("axis", 0));
}

// An index for each leading axis of x: the batch axes, and then the last axis of `indices`.
Values coordinates(const Node& node, int64_t batch_axes) {
  const Value x = node[0], indices = node[1];
  const int64_t count = node.known_size(indices.dim(-1));
  if (batch_axes < 0 || batch_axes >= indices.rank() || count > x.rank() - batch_axes) {
    fail("{} cannot index {} with {} batch axes", indices.tensor().str(), x.tensor().str(),
         batch_axes);
  }
  Values all;
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    // As in ONNX Runtime, one item of the data may serve a whole batch of indices.
    node.builder.require(x.dim(axis), Relation::kBroadcasts, indices.dim(axis),
                         "the data and the indices differ in a batch axis");
    all.push_back(positions(node.builder, x.dim(axis), axis, indices.rank() - 1));
  }
  for (int64_t i = 0; i < count; ++i) all.push_back(pick(indices, -1, i));
  return all;
}

Value gather_nd(const Node& node) {
  if (node[1].dim(-1) == 0) fail("the last axis of the indices is empty");
  return gather(node[0], coordinates(node, node.integer("batch_dims", 0)), 0);
}

// Each element's mean with its updates. Integers round down.
Value scattered_mean(Value x, Value updates, const Values& indices) {
  const DType own = common_dtype(Values{x, updates}, Takes::kNumbers);
  const DType wide = is_floating(own) ? widened(x).dtype() : sum_dtype(own);
  const Value sums = scatter(convert(x, wide), convert(updates, wide), indices, 0, "add");
  const Value one = scalar_like(sums, 1);
  const Value counts = scatter(broadcast(one, x.shape()), one, indices, 0, "add");
  return convert(is_floating(own) ? sums / counts : floor_divide(sums, counts), own);
}

Value scattered(const Node& node, Value x, Value updates, const Values& indices) {
  const std::string reduction(
      node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
  if (reduction == "none") return scatter(x, updates, indices, 0, "replace");
  if (reduction == "mean") return scattered_mean(x, updates, indices);
  if (reduction == "max" || reduction == "min") return scatter(x, updates, indices, 0, reduction);
  if (x.dtype() == abstract::boolean) {
    return scatter(x, updates, indices, 0, reduction == "add" ? "max" : "min");
  }
  return convert(scatter(widened(x), widened(updates), indices, 0, reduction), x.dtype());
}

Value scatter_elements(const Node& node) {
  require_rank(node[1], node[0].rank(), "the indices");
  const Value updates = with_shape(node[2], node[1].shape(), "the updates");
  return scattered(node, node[0], updates, element_indices(node[1], node.integer("axis", 0)));
}

Value scatter_nd(const Node& node) {
  const Value x = node[0];
  const Values indices = coordinates(node, 0);
  const Shape places = axes_of(node[1], 0, node[1].rank() - 1);
  const Shape slices = joined({places, axes_of(x, std::ssize(indices), x.rank())});
  const Value updates = with_shape(node[2], slices, "the updates");
  if (!indices.empty()) return scattered(node, x, updates, indices);
  // An empty index stands for all of x.
  const Value first = full(node.builder, places, 0, abstract::int64);
  return squeeze(scattered(node, unsqueeze(x, {0}), updates, {first}), {0});
}

Value tensor_scatter(const Node& node) {
  const Value cache = node[0];
  const int64_t axis = normalise_axis(node.integer("axis", -2), cache.rank()), rank = axis + 1;
  if (axis == 0) fail("axis cannot be 0, which is the batch");
  const Value update =
      with_shape(node[1], with_size(cache.shape(), axis, node[1].dim(axis)), "the update");
  Values indices;
  for (int64_t i = 0; i < rank; ++i)
    indices.push_back(positions(node.builder, update.dim(i), i, rank));
  Value& place = indices.back();
  if (node.has(2)) place = place + reshape(node[2], with_size(Shape(rank, 1), 0, cache.dim(0)));
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    place = rem(place, size(node.builder, cache.dim(axis)));
  return scatter(cache, update, indices, 0, "replace");
}

Value reverse_sequence(const Node& node) {
  const Value x = node[0];
  const int64_t time = node.integer("time_axis", 0), batch = node.integer("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time)
    fail("time_axis and batch_axis must be 0 and 1, in either order");
  const Value lengths = reshape(node[1], with_size({1, 1}, batch, x.dim(batch)));
  Values indices{positions(node.builder, x.dim(0), 0, 2), positions(node.builder, x.dim(1), 1, 2)};
  const Value step = indices[time];
  indices[time] = select(less(step, lengths), lengths - 1 - step, step);
  return gather(x, indices, 0);
}

Value compress(const Node& node) {
  const Value x = node[0];
  require_rank(node[1], 1, "the condition");
  if (node.has_attribute("axis")) return gather(x, {nonzero(node[1])}, node.integer("axis"));
  return gather(reshape(x, {element_count(x.shape())}), {nonzero(node[1])}, 0);
}

Value non_zero(const Node& node) {
  const Value x = node[0];
  Value rest = unsqueeze(nonzero(reshape(x, {element_count(x.shape())})), {0});
  if (x.rank() == 0) return slice_axis(rest, 0, 0, 0);
  Values rows(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value extent = size(node.builder, max(x.dim(axis), 1));
    rows[axis] = rem(rest, extent);
    rest = rest / extent;
  }
  rows[0] = rest;
  return concat(rows, 0);
}

constexpr Operator kGathers[] = {
    {"Compress", compress},
    {"Gather", gather_node},
    {"GatherElements", gather_elements_node},
    {"GatherND", gather_nd},
    {"NonZero", non_zero},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
};

}  // namespace

Family gather_operators() { return kGathers; }

}  // namespace tenon::formats::onnx
