#include "backends/cpu/plan/lowering.h"

#include <algorithm>

#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/elementwise.h"

namespace tenon::cpu {
namespace {

// The host passes a view only if every use of it allows one.
bool may_be_strided(const Graph& graph, int value) {
  return std::ranges::all_of(graph.values[value].consumers, [&](int consumer) {
    const Node& node = graph.nodes[consumer];
    const Operation* const operation = find_operation(node.op);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (operation && node.operands[i] == value &&
          operation->strided_operands >> std::min<size_t>(i, 31) & 1)
        return true;
    }
    return false;
  });
}

Fusion find_fusion(const Graph& graph) {
  using Role = Fusible::Role;
  std::vector<Fusible> nodes;
  for (const Node& node : graph.nodes) {
    Fusible& fusible = nodes.emplace_back();
    const Operation* const operation = find_operation(node.op);
    const bool is_elementwise = !operation;
    if (is_elementwise) fusible.role = Role::kPointwise;
    if (operation && operation->has_epilogue) fusible.role = Role::kProduct;
    if (node.results.size() == 1) {
      fusible.result = node.results[0];
      fusible.is_output = graph.result(node).output >= 0;
    }
    for (const int value : node.operands) {
      const bool keeps_position =
          is_elementwise && graph.values[value].shape == graph.result(node).shape;
      fusible.operands.push_back({.value = value, .keeps_position = keeps_position});
    }
  }
  return fuse(nodes, {.max_nodes = Chain::kMaxNodes,
                      .max_operands = kMaxOperands - 2,  // Beside a root's result and its sums.
                      .stores_several = true});
}

}  // namespace

const Operation* find_operation(std::string_view name) {
  for (const auto family : {layout_operations,
                            page_operations,
                            matmul_operations,
                            normalisation_operations,
                            attention_operations,
                            convolution_operations,
                            transposed_convolution_operations,
                            pooling_operations,
                            indexing_operations,
                            reduction_operations,
                            gguf_block_operations,
                            rotary_operations,
                            ordering_operations,
                            box_operations,
                            nonzero_operations,
                            resampling_operations,
                            group_norm_operations,
                            attention_gradient_operations,
                            weight_gradient_operations,
                            random_operations}) {
    for (const Operation& operation : family()) {
      if (operation.name == name) return &operation;
    }
  }
  return nullptr;
}

const char* unless_float(const Graph& graph, const Node& node) {
  return computed_dtype(graph.operand(node, 0).dtype) == ffi::float32
             ? nullptr
             : "its kernel is for float32, float16 and bfloat16";
}

Lowering::Lowering(std::shared_ptr<const Engine> engine, const Graph& region)
    : graph(region),
      plan(std::move(engine), region),
      views_(region.values.size()),
      fusion_(find_fusion(region)),
      groups_(fusion_.groups()) {}

View Lowering::derive_once(const View& source, const std::string& how,
                           const std::function<View()>& make) {
  for (auto [known, end] = derived_.equal_range(source.buffer); known != end; ++known) {
    if (known->second.source == source && known->second.how == how) return known->second.result;
  }
  View result = make();
  derived_.emplace(source.buffer, Derived{.source = source, .how = how, .result = result});
  return result;
}

View Lowering::stored_as(const View& x, DType dtype) {
  if (x.dtype == dtype) return x;
  // What is only repeated is converted once.
  View distinct = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.strides[axis] == 0) distinct.shape[axis] = min(x.shape[axis], 1);
  }
  const View converted = derive_once(distinct, dtype.name(), [&] {
    if (is_small_constant(plan, distinct)) return constant_copy(plan, distinct, dtype);
    const View result = plan.allocate(dtype, distinct.shape, memory_order(distinct));
    add_conversion(plan, result, distinct);
    return result;
  });
  return broadcast(converted, x.shape);
}

View Lowering::staged(const View& x, DType dtype, int64_t multiple) {
  const int last = x.rank() - 1;
  const Size length = x.shape[last], padded = aligned(length, multiple);
  if (x.dtype == dtype && padded == length && x.has_unit_stride(last)) return x;
  return derive_once(x, dtype.name() + " to " + std::to_string(multiple), [&] {
    Shape shape = x.shape;
    shape[last] = padded;
    const View result = plan.allocate(dtype, shape);
    // Short rows are cleared whole, which is one pass in place of a visit to each.
    const View padding =
        length.guess() < 16 ? result : sliced(result, last, length, padded - length);
    if (padded != length) add_copy(plan, padding, zero(plan, dtype));
    add_conversion(plan, sliced(result, last, 0, length), x);
    return result;
  });
}

void Lowering::define(const Node& node, const View& result, size_t index) {
  const DType dtype = graph.result(node, index).dtype;
  const bool is_float = computed_dtype(dtype) == ffi::float32;
  views_[node.results[index]] = is_float ? result : stored_as(result, dtype);
}

View Lowering::allocate_result(const Node& node, DType dtype, const Axes& order) {
  views_[node.results[0]] = plan.allocate(dtype, result_shape(node), order);
  return views_[node.results[0]];
}

std::optional<View> Lowering::part_of_concat(const Node& node, DType dtype, const Axes& order) {
  const plugins::Value& value = graph.result(node);
  const auto user = std::ranges::find(value.consumers, "concat",
                                      [&](int index) { return graph.nodes[index].op; });
  if (user == value.consumers.end() || value.output >= 0 || value.dtype != dtype) return {};
  const Node& concat = graph.nodes[*user];
  const int axis = static_cast<int>(concat.integer("axis"));
  Shape shape = result_shape(concat);
  const Shape strides = dense_strides(shape, order), own = result_shape(node);
  const std::optional<View> begun = begun_concat(concat);
  if (begun && begun->strides != strides) return {};
  if (!begun && wanted_order(concat) && dense_strides(shape, *wanted_order(concat)) != strides) {
    return {};
  }
  // A short run of each row would share its cache lines with the other parts.
  constexpr double kShortestRun = 8;
  if ((own[axis] * strides[axis]).guess() < kShortestRun) return {};
  shape[axis] = own[axis];
  if (shape != own) return {};

  if (!begun) begun_concats_[*user] = plan.allocate(dtype, result_shape(concat), order);
  Size start = 0;
  for (size_t i = 0; concat.operands[i] != node.results[0]; ++i) {
    start = start + plan.sizes().of(graph.operand(concat, i).shape[axis]);
  }
  return sliced(begun_concats_[*user], axis, start, own[axis]);
}

View Lowering::allocate_in_place(const Node& node, DType dtype, const Axes& order) {
  const std::optional<View> part = part_of_concat(node, dtype, order);
  if (!part) return allocate_result(node, dtype, order);
  define_as_stored(node, *part);
  return *part;
}

std::optional<View> Lowering::begun_concat(const Node& node) const {
  const auto found = begun_concats_.find(graph.index_of(node));
  return found == begun_concats_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Axes> Lowering::wanted_order(const Node& node) const {
  if (graph.result(node).output >= 0) return row_major(graph.result(node).rank());
  const Node* const user = graph.only_consumer(node.results[0]);
  if (!user || user->op != "transpose") return std::nullopt;
  const std::vector<int64_t> permutation = user->integers("permutation");
  return Axes(permutation.begin(), permutation.end());
}

bool Lowering::multiplies_in_bfloat16(DType dtype) const {
  const bool is_permitted =
      plan.engine().precision != Precision::kFloat32 || dtype == ffi::bfloat16;
  return is_permitted && plan.kernels().multiply_bfloat16 && computed_dtype(dtype) == ffi::float32;
}

// What a convolution reads is rounded for all of its users, so that a network of them never widens.
// The residual stream of a transformer, which norms read, is not.
DType Lowering::wanted_dtype(const Node& node) const {
  const plugins::Value& value = graph.result(node);
  if (value.output >= 0 || computed_dtype(value.dtype) != ffi::float32) return value.dtype;
  if (node.op == "convert" && is_narrow_float(value.dtype)) return value.dtype;
  const auto is_left_of = [&](std::string_view op) {
    return [&, op](int user) {
      return graph.nodes[user].op == op && graph.nodes[user].operands[0] == node.results[0];
    };
  };
  const bool feeds_products = std::ranges::any_of(value.consumers, is_left_of("conv")) ||
                              (plan.engine().precision != Precision::kInt8 &&
                               std::ranges::all_of(value.consumers, is_left_of("matmul")));
  return feeds_products && multiplies_in_bfloat16(value.dtype) ? ffi::bfloat16 : ffi::float32;
}

DType Lowering::common_dtype(const Node& node, std::span<const int> values) const {
  const DType first = view(values[0]).dtype;
  const bool agree =
      std::ranges::all_of(values, [&](int value) { return view(value).dtype == first; });
  return agree && graph.result(node).output < 0 ? first : graph.result(node).dtype;
}

std::span<const int> Lowering::group_of(const Node& node) const {
  return groups_[fusion_.root[graph.index_of(node)]];
}

// A product takes the nodes after it into its epilogue if it can, and else leaves them to a chain.
void Lowering::lower_group(int root) {
  std::vector<int> chain = groups_[root];
  plan.begin(chain);
  const Node& last = graph.nodes[root];
  const Node& head = graph.nodes[fusion_.product[root] >= 0 ? fusion_.product[root] : root];
  if (const Operation* const operation = find_operation(head.op)) {
    operation->lower(*this, head);
    std::erase(chain, graph.index_of(head));
  }
  if (!chain.empty() && !is_defined(last.results[0])) lower_chain(*this, chain);
}

Plan Lowering::run() && {
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    views_[graph.inputs[i]] = plan.input(i, may_be_strided(graph, graph.inputs[i]));
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    if (fusion_.is_root(i)) lower_group(i);
  }
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const View& x = view(graph.outputs[i]);
    plan.begin({graph.values[graph.outputs[i]].producer});
    if (!plan.redirect(x, i)) add_conversion(plan, plan.output(i), x);
  }
  return std::move(plan);
}

}  // namespace tenon::cpu
