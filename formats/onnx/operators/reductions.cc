// Reductions, running totals and orderings.
#include <cmath>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

template <Reduction reduction>
Value reduce(const Node& node) {
  const Value x = node[0];
  Integers axes = node.known_list("axes", 1).value_or(Integers());
  if (axes.empty() && !node.integer("noop_with_empty_axes", 0)) axes = range(x.rank());
  const Value result = convert(reduction(x, axes), x.dtype());
  return node.integer("keepdims", 1) ? result : squeeze(result, axes);
}

Value as_wide_real(Value x) {
  return is_floating(x.dtype()) ? widened(x) : convert(x, abstract::float64);
}

Value l1_norm(Value x, const Integers& axes) { return reduce_sum(abs(x), axes); }
Value sum_of_squares(Value x, const Integers& axes) {
  return reduce_sum(widened(x) * widened(x), axes);
}
Value l2_norm(Value x, const Integers& axes) {
  return root_of(sum_of_squares(as_wide_real(x), axes), 2);
}
Value log_sum(Value x, const Integers& axes) { return log(reduce_sum(as_wide_real(x), axes)); }

Value log_sum_exp(Value x, const Integers& axes) {
  x = as_wide_real(x);
  const Value shift = finite_shift(reduce_max(x, axes));
  return log(reduce_sum(exp(x - shift), axes)) + shift;
}

// Each prefix is summed relative to its own maximum, which one shift for the whole axis would
// drown.
Value running_log_sum_exp(Value x, const Node& node) {
  const int64_t axis = node.integer("axis", 0);
  const Value steps = move_axis(x, axis, 0);
  const Shape shape = axes_of(steps, 1, steps.rank());
  const Values initial{full(node.builder, shape, -INFINITY, x.dtype()),
                       full(node.builder, shape, 0, x.dtype())};
  const auto add = [](const Values& given) -> Values {
    const Value last_peak = given[0], last_sum = given[1], next = given[2];
    const Value peak = maximum(last_peak, next), shift = finite_shift(peak);
    const Value sum = last_sum * exp(last_peak - shift) + exp(next - shift);
    return {peak, sum, log(sum) + shift};
  };
  return move_axis(scan(node.builder, steps.dim(0), initial, {steps}, false, add)[2], 0, axis);
}

template <Value (*first_extreme)(Value, int64_t)>
Value extreme_position(const Node& node) {
  const Value x = node[0];
  const int64_t axis = node.integer("axis", 0);
  const Value position =
      node.integer("select_last_index", 0)
          ? size(node.builder, x.dim(axis) - 1) - first_extreme(flip(x, axis), axis)
          : first_extreme(x, axis);
  return node.integer("keepdims", 1) ? position : squeeze(position, {axis});
}

template <Value (*running)(Value, int64_t), int kIdentity>
Value cumulative(const Node& node) {
  Value x = widened(node[0]);
  const int64_t axis = only(node.known_integers(1), "axis");
  const Dim length = x.dim(axis);
  const bool reverse = node.integer("reverse", 0);
  if (reverse) x = flip(x, axis);
  if (node.integer("exclusive", 0)) {
    const Shape none(x.rank(), 0);
    x = slice_axis(pad(x, scalar_like(x, kIdentity), with_size(none, axis, 1), none), axis, 0,
                   length);
  }
  x = convert(running(x, axis), node[0].dtype());
  return reverse ? flip(x, axis) : x;
}

Values top_k_node(const Node& node) {
  const Value x = node[0];
  const int64_t axis = node.integer("axis", -1);
  const Dim k = node.opset < 10 ? node.integer("k") : only(node.sizes(1), "k");
  return top_k(x, k, axis, node.integer("largest", 1));
}

Value taken(Value x, Value order) { return gather(x, {order}, 0); }

// The stable order of a matrix's rows: sorted by each column in turn, from the last.
Value lexicographic_order(Value rows) {
  if (rows.dim(1) == 1) return argsort(squeeze(rows, {1}), 0, false);
  Builder& builder = *rows.builder;
  const auto refine = [](const Values& given) -> Values {
    const Value order = given[0], column = given[1];
    return {taken(order, argsort(taken(column, order), 0, false))};
  };
  return scan(builder, rows.dim(1), {iota(builder, rows.dim(0))}, {transpose(rows, {1, 0})}, true,
              refine)[0];
}

Values unique(const Node& node) {
  Builder& builder = node.builder;
  const Value x =
      node.has_attribute("axis") ? node[0] : reshape(node[0], {element_count(node[0].shape())});
  const int64_t axis = node.integer("axis", 0);
  const Value rows = as_matrix(move_axis(x, axis, 0), 1), order = lexicographic_order(rows);
  const Value place = iota(builder, rows.dim(0));

  // Sorted, equal rows form runs, and each run starts with the row's first occurrence.
  const Value sorted = taken(rows, order), previous = taken(sorted, place - 1);
  const Value same = equal(sorted, previous) | (is_nan(sorted) & is_nan(previous));
  const Value starts_run = ~squeeze(reduce_min(same, {1}), {1}) | equal(place, size(builder, 0));
  const Value starts = nonzero(starts_run);
  const Value ends =
      slice_axis(concat({starts, sizes(builder, {rows.dim(0)})}, 0), 0, 1, starts.dim(0));
  Value firsts = taken(order, starts), counts = ends - starts;
  Value inverse =
      scatter(place, cumsum(convert(starts_run, abstract::int64), 0) - 1, {order}, 0, "replace");
  if (!node.integer("sorted", 1)) {
    const Value appearance = argsort(firsts, 0, false);
    firsts = taken(firsts, appearance);
    counts = taken(counts, appearance);
    inverse = taken(argsort(appearance, 0, false), inverse);
  }
  return {gather(x, {firsts}, axis), firsts, inverse, counts};
}

constexpr Operator kReductions[] = {
    {"ArgMax", extreme_position<argmax>},
    {"ArgMin", extreme_position<argmin>},
    {"CumProd", cumulative<cumprod, 1>},
    {"CumSum", cumulative<cumsum, 0>},
    {"LogCumSumExp", widely<running_log_sum_exp>},
    {"ReduceL1", reduce<l1_norm>},
    {"ReduceL2", reduce<l2_norm>},
    {"ReduceLogSum", reduce<log_sum>},
    {"ReduceLogSumExp", reduce<log_sum_exp>},
    {"ReduceMax", reduce<reduce_max>},
    {"ReduceMean", reduce<reduce_mean>},
    {"ReduceMin", reduce<reduce_min>},
    {"ReduceProd", reduce<reduce_prod>},
    {"ReduceSum", reduce<reduce_sum>},
    {"ReduceSumSquare", reduce<sum_of_squares>},
    {"TopK", top_k_node},
    {"Unique", unique},
};

}  // namespace

Family reduction_operators() { return kReductions; }

}  // namespace tenon::formats::onnx
