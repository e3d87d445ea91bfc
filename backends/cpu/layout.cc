// Operations that only move elements, or count them.
#include <algorithm>
#include <numeric>

#include "backends/cpu/lowering.h"
#include "backends/cpu/walk.h"

namespace tenon::cpu {
namespace {

void lower_copy(Lowering& lowering, const Node& node) {
  lowering.define(node, lowering.operand(node, 0));
}

void lower_reshape(Lowering& lowering, const Node& node) {
  lowering.define(node,
                  reshape(lowering.plan, lowering.operand(node, 0), lowering.result_shape(node)));
}

void lower_transpose(Lowering& lowering, const Node& node) {
  const std::vector<int64_t> permutation = node.integers("permutation");
  lowering.define(
      node, permuted(lowering.operand(node, 0), Axes(permutation.begin(), permutation.end())));
}

void lower_broadcast(Lowering& lowering, const Node& node) {
  lowering.define(
      node, broadcast(lowering.sizes, lowering.operand(node, 0), lowering.result_shape(node)));
}

void lower_slice(Lowering& lowering, const Node& node) {
  Sizes& sizes = lowering.sizes;
  const Shape starts = sizes.of(node.dims("starts")), steps = sizes.of(node.dims("steps")),
              shape = lowering.result_shape(node);
  Tensor x = lowering.operand(node, 0);
  for (int axis = 0; axis < x.rank(); ++axis)
    x = sliced(sizes, x, axis, starts[axis], shape[axis], steps[axis]);
  lowering.define(node, x);
}

// A result that is made by copying keeps its first operand's layout, unless another is wanted.
Tensor allocate_like_operand(Lowering& lowering, const Node& node) {
  return lowering.allocate_result(node, lowering.wanted_order(node).value_or(memory_order(
                                            lowering.sizes, lowering.operand(node, 0))));
}

void lower_concat(Lowering& lowering, const Node& node) {
  const Tensor result = allocate_like_operand(lowering, node);
  const int axis = static_cast<int>(node.integer("axis"));
  Size start = 0;
  for (const int value : node.operands) {
    const Tensor& part = lowering.tensor(value);
    add_copy(lowering.plan, sliced(lowering.sizes, result, axis, start, part.shape[axis]), part);
    start = lowering.sizes.sum(start, part.shape[axis]);
  }
}

void lower_pad(Lowering& lowering, const Node& node) {
  Sizes& sizes = lowering.sizes;
  const Tensor &x = lowering.operand(node, 0), &value = lowering.operand(node, 1);
  const Shape low = sizes.of(node.dims("low")), high = sizes.of(node.dims("high"));
  const std::vector<int64_t> interior = node.integers("interior");
  const bool has_gaps = std::ranges::any_of(interior, [](int64_t gap) { return gap != 0; });
  Tensor inside = allocate_like_operand(lowering, node);
  if (has_gaps) add_copy(lowering.plan, inside, value);
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const auto& [start, extent] :
         {std::pair(Size(0), low[axis]), {sizes.sum(low[axis], x.shape[axis]), high[axis]}}) {
      if (!has_gaps && extent != 0)
        add_copy(lowering.plan, sliced(sizes, inside, axis, start, extent), value);
    }
    inside = sliced(sizes, inside, axis, low[axis], x.shape[axis], interior[axis] + 1);
  }
  add_copy(lowering.plan, inside, x);
}

void lower_iota(Lowering& lowering, const Node& node) {
  const Tensor result = lowering.allocate_result(node);
  lowering.plan.add({result}, [result](const Frame& frame) {
    int64_t* const values = frame.data<int64_t>(result);
    std::iota(values, values + frame(result.shape[0]), int64_t{0});
  });
}

void lower_sizes(Lowering& lowering, const Node& node) {
  const Tensor result = lowering.allocate_result(node);
  lowering.plan.add({result},
                    [result, values = lowering.sizes.of(node.dims("values"))](const Frame& frame) {
                      char* const to = frame.data(result);
                      for (size_t i = 0; i < values.size(); ++i) {
                        const int64_t value = frame(values[i]);
                        if (result.dtype == ffi::boolean) to[i] = value != 0;
                        if (result.dtype == ffi::int32)
                          reinterpret_cast<int32_t*>(to)[i] = static_cast<int32_t>(value);
                        if (result.dtype == ffi::int64) reinterpret_cast<int64_t*>(to)[i] = value;
                      }
                    });
}

const char* decline_sizes(const Graph& graph, const Node& node) {
  const DType dtype = graph.result(node).dtype;
  return dtype == ffi::int64 || dtype == ffi::int32 || dtype == ffi::boolean
             ? nullptr
             : "no kernel for this dtype";
}

constexpr Operation kLayoutOperations[] = {
    {"copy", lower_copy, nullptr, 1},
    {"reshape", lower_reshape},
    {"transpose", lower_transpose, nullptr, 1},
    {"broadcast", lower_broadcast, nullptr, 1},
    {"slice", lower_slice, nullptr, 1},
    {"concat", lower_concat, nullptr, plugins::kAllOperands},
    {"pad", lower_pad},
    {"iota", lower_iota},
    {"sizes", lower_sizes, decline_sizes},
};

}  // namespace

Operations layout_operations() { return kLayoutOperations; }

}  // namespace tenon::cpu
