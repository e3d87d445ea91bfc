// Operations that only move elements, or count them.
#include <algorithm>
#include <numeric>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {
namespace {

// A reshape that leaves the last axes alone, as in a shuffle of channels, keeps those outside the
// ones that it changes if they were so.
View reshaped_copy(Plan& plan, const View& x, const Shape& shape) {
  const auto changed_end =
      std::mismatch(x.shape.rbegin(), x.shape.rend(), shape.rbegin(), shape.rend()).first;
  const int end = static_cast<int>(x.shape.rend() - changed_end);
  const bool keeps_first = end > 1 && !shape.empty() && x.shape[0] == shape[0];
  if (keeps_first && end < x.rank() && memory_order(x).back() < end) {
    Axes order = row_major(x.rank());
    std::rotate(order.begin() + 1, order.begin() + end, order.end());
    return reshape(plan, copied(plan, x, order), shape);
  }
  return reshape(plan, x, shape);
}

// Only a reshape may have to copy.
void lower_view(Lowering& lowering, const Node& node) {
  const View& x = lowering.operand(node, 0);
  const Shape shape = lowering.result_shape(node);
  const std::optional<View> view = rearranged(lowering.plan.sizes(), node, x, shape);
  lowering.define(node, view ? *view : reshaped_copy(lowering.plan, x, shape));
}

// A result that is made by copying keeps its operand's layout, or that of the largest that it
// joins, unless another is wanted.
View allocate_like_operand(Lowering& lowering, const Node& node) {
  const int largest = std::ranges::max(
      node.operands, {}, [&](int value) { return lowering.view(value).count().guess(); });
  const View& model = lowering.view(node.op == "concat" ? largest : node.operands[0]);
  const Axes order = lowering.wanted_order(node).value_or(memory_order(model));
  return lowering.allocate_in_place(node, lowering.common_dtype(node, node.operands), order);
}

void lower_concat(Lowering& lowering, const Node& node) {
  const std::optional<View> begun = lowering.begun_concat(node);
  const View result = begun ? *begun : allocate_like_operand(lowering, node);
  lowering.define_as_stored(node, result);
  const int axis = static_cast<int>(node.integer("axis"));
  Size start = 0;
  for (const int value : node.operands) {
    const View& part = lowering.view(value);
    const View place = sliced(result, axis, start, part.shape[axis]);
    if (place != part) add_conversion(lowering.plan, place, part);
    start = start + part.shape[axis];
  }
}

void lower_pad(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const View& x = lowering.operand(node, 0);
  const Shape low = plan.sizes().of(node.dims("low")), high = plan.sizes().of(node.dims("high"));
  const std::vector<int64_t> interior = node.integers("interior");
  const bool has_gaps = std::ranges::any_of(interior, [](int64_t gap) { return gap != 0; });
  View inside = allocate_like_operand(lowering, node);
  const View value = lowering.stored_as(lowering.operand(node, 1), inside.dtype);
  if (has_gaps) add_copy(plan, inside, value);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!has_gaps && low[axis] != 0) add_copy(plan, sliced(inside, axis, 0, low[axis]), value);
    if (!has_gaps && high[axis] != 0) {
      add_copy(plan, sliced(inside, axis, low[axis] + x.shape[axis], high[axis]), value);
    }
    inside = sliced(inside, axis, low[axis], x.shape[axis], interior[axis] + 1);
  }
  add_conversion(plan, inside, x);
}

void lower_iota(Lowering& lowering, const Node& node) {
  const View result = lowering.allocate_result(node, ffi::int64);
  lowering.plan.add("iota", {result}, [result](const Frame& frame) {
    int64_t* const values = frame.data<int64_t>(result);
    std::iota(values, values + frame(result.shape[0]), int64_t{0});
  });
}

void lower_sizes(Lowering& lowering, const Node& node) {
  const View result = lowering.plan.allocate(ffi::int64, lowering.result_shape(node));
  const Shape values = lowering.plan.sizes().of(node.dims("values"));
  lowering.plan.add("sizes", {result}, [result, values](const Frame& frame) {
    std::ranges::transform(values, frame.data<int64_t>(result), frame);
  });
  lowering.define(node, result);
}

const char* decline_sizes(const Graph& graph, const Node& node) {
  return element_of(graph.result(node).dtype) ? nullptr : "no kernel for this dtype";
}

constexpr Operation kLayoutOperations[] = {
    {.name = "copy", .lower = lower_view, .strided_operands = 1},
    {.name = "reshape", .lower = lower_view},
    {.name = "transpose", .lower = lower_view, .strided_operands = 1},
    {.name = "broadcast", .lower = lower_view, .strided_operands = 1},
    {.name = "slice", .lower = lower_view, .strided_operands = 1},
    {.name = "concat", .lower = lower_concat, .strided_operands = plugins::kAllOperands},
    {.name = "pad", .lower = lower_pad},
    {.name = "iota", .lower = lower_iota},
    {.name = "sizes", .lower = lower_sizes, .decline = decline_sizes},
};

}  // namespace

Operations layout_operations() { return kLayoutOperations; }

}  // namespace tenon::cpu
