// Mixtures of experts: each row goes through a few of many sets of weights.
#include <cmath>
#include <functional>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"

namespace tenon::formats::onnx {
namespace {

// Where each of some rows goes when they are sorted by group into tiles of `height` rows, so that
// no tile holds two groups.
Value slots_in_tiles(Value groups, const Dim& group_count, const Dim& height) {
  Builder& builder = *groups.builder;
  const Value rows = size(builder, height), places = iota(builder, groups.dim(0));
  const Value none = full(builder, {group_count}, 0, abstract::int64);
  const Value counts = scatter(none, size(builder, 1), {groups}, 0, "add");
  const Value padding = (counts + rows - 1) / rows * rows - counts;
  const Value ranks = scatter(places, places, {argsort(groups, 0, false)}, 0, "replace");
  return ranks + gather(cumsum(padding, 0) - padding, {groups}, 0);
}

// [rows, selections, width], from `function` of each row of x and each group that it has selected.
//
// The function is applied to tiles of rows. There are at most twice as many tiles as groups, and no
// more than selections, so the work is at most twice what is needed, and no shape depends on data.
Value map_groups(Value x, Value selected, const Dim& group_count,
                 const std::function<Value(Value rows, Value group)>& function) {
  Builder& builder = *x.builder;
  const Dim count = element_count(selected.shape());
  const Dim height = max(floor_div(count - 1, max(group_count, 1)) + 1, 1);
  const Dim tiles = min(count, 2 * group_count);

  const Value groups = reshape(as_index(selected), {count});
  const Value slots = slots_in_tiles(groups, group_count, height);
  const Value places = reshape(slots, selected.shape());
  const Value blank = full(builder, {tiles * height, x.dim(1)}, 0, x.dtype());
  const Value rows = scatter(blank, unsqueeze(x, {1}), {places}, 0, "replace");
  const Value tile_groups = scatter(full(builder, {tiles}, 0, abstract::int64), groups,
                                    {slots / size(builder, height)}, 0, "replace");
  const auto apply = [&](const Values& tile) { return Values{function(tile[0], tile[1])}; };
  const Values inputs{reshape(rows, {tiles, height, x.dim(1)}), tile_groups};
  const Value results = scan(builder, tiles, {}, inputs, false, apply)[0];
  return gather(reshape(results, {tiles * height, results.dim(2)}), {places}, 0);
}

Value grouped_matmul(const Node& node) {
  const Value x = node[0], weights = node[1];
  require_rank(x, 2, "the input");
  require_rank(weights, 3, "the weights");
  const Value selected = with_shape(node[2], {x.dim(0), node[2].dim(-1)}, "group_indices");
  const Value y = map_groups(x, selected, weights.dim(0), [&](Value rows, Value group) {
    const Value matrix = gather(weights, {group}, 0);
    return matmul(rows, node.integer("transB", 0) ? transpose(matrix, {1, 0}) : matrix);
  });
  if (!node.has(3)) return y;
  return y + gather(with_shape(node[3], {weights.dim(0), y.dim(2)}, "the bias"), {selected}, 0);
}

// ---- ONNX Runtime's MoE and QMoE ----

// Applies the first (0) or the second (1) layer of an expert to some rows.
using ExpertLayer = Value (*)(const Node& node, size_t layer, Value rows, Value expert);

Value with_expert_bias(Value y, Value biases, Value expert) {
  if (!biases) return y;
  return y +
         gather(with_shape(biases, {biases.dim(0), y.dim(1)}, "the experts' biases"), {expert}, 0);
}

Value plain_expert_layer(const Node& node, size_t layer, Value rows, Value expert) {
  const Value weights = gather(node[2 + 2 * layer], {expert}, 0);
  return with_expert_bias(matmul(rows, transpose(weights, {1, 0})), node.get(3 + 2 * layer),
                          expert);
}

int64_t expert_weight_bits(const Node& node) {
  const int64_t bits = node.integer("expert_weight_bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail("expert_weight_bits must be 2, 4 or 8, not {}", bits);
  return bits;
}

Value quantised_expert_layer(const Node& node, size_t layer, Value rows, Value expert) {
  const int64_t bits = expert_weight_bits(node);
  const auto own = [&](size_t input) { return gather(node[input], {expert}, 0); };
  const Value weights = own(2 + 3 * layer), given_scales = own(3 + 3 * layer);
  const Dim& width = weights.dim(0);
  const Dim& depth = rows.dim(1);
  const int64_t block = node.integer("block_size", 0);
  const bool has_blocks = given_scales.rank() == 2;
  const Dim blocks = !has_blocks ? 1 : block > 0 ? floor_div(depth, block) : given_scales.dim(1);
  node.builder.require(weights.dim(1) * (8 / bits), Relation::kEqual, depth,
                       "the experts' weights do not fit their input");

  const Value scales = convert(reshape(given_scales, {width, blocks}), rows.dtype());
  Value zeros = middle_levels(scales, bits);
  if (node.has(11 + layer)) {
    const Value fields =
        slice_axis(unpacked_fields(own(11 + layer), bits), -1, 0, has_blocks ? blocks : width);
    zeros = convert(reshape(fields, scales.shape()), rows.dtype());
  }
  const Value packed = reshape(weights, {width, blocks, floor_div(weights.dim(1), blocks)});
  return with_expert_bias(matmul_quantized(rows, packed, scales, zeros, bits),
                          node.get(4 + 3 * layer), expert);
}

Value expert_activation(const Node& node, Value x) {
  const std::string_view kind =
      node.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  if (kind == "relu") return relu(x);
  if (kind == "gelu") return gelu_tanh(x);
  if (kind == "silu") return silu(x);
  if (kind == "identity") return x;

  // Files from before swiglu_fusion interleave the gates and the values, as 1 says.
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  if (fusion < 0 || fusion > 2) fail("swiglu_fusion must be from 0 to 2, not {}", fusion);
  const Dim width = floor_div(x.dim(1), 2);
  const auto half = [&](int which) {
    return fusion == 2 ? slice_axis(widened(x), 1, which * width, width)
                       : slice_axis(widened(x), 1, which, width, 2);
  };
  const double limit = node.real("swiglu_limit", INFINITY);
  const Value gate = clamp(half(0), -INFINITY, limit);
  const Value opened = gate * sigmoid(gate * node.real("activation_alpha", 1));
  return convert(opened * (clamp(half(1), -limit, limit) + node.real("activation_beta", 0)),
                 x.dtype());
}

// The selected experts' results, weighted by their shares. Those are `given_shares` if there are
// any, and else the softmax of the router's scores.
Value mixture(const Node& node, ExpertLayer layer, Value given_shares, bool normalises) {
  node.refuse_option("use_sparse_mixer");
  node.refuse_option("swiglu_limit_after_activation");
  const Value x = as_matrix(node[0], -1);
  const Shape routes{x.dim(0), node[2].dim(0)};
  const Value scores = widened(with_shape(node[1], routes, "router_probs"));
  const Value selected = top_k(scores, node.integer("k", 1), 1, /*largest=*/true)[1];
  const Value all_shares = given_shares
                               ? widened(with_shape(given_shares, routes, "router_weights"))
                               : softmax(scores, 1);
  Value shares = gather_elements(all_shares, selected, 1);
  if (normalises) shares = shares / reduce_sum(shares, {1});

  const Value results = map_groups(x, selected, routes[1], [&](Value rows, Value expert) {
    return layer(node, 1, expert_activation(node, layer(node, 0, rows, expert)), expert);
  });
  const Value mixed = reduce_sum(widened(results) * unsqueeze(shares, {2}), {1});
  return convert(reshape(mixed, node[0].shape()), node[0].dtype());
}

Value mixture_of_experts(const Node& node) {
  node.refuse_input(6, "fc3_experts_weights");
  node.refuse_input(7, "fc3_experts_bias");
  return mixture(node, plain_expert_layer, {}, node.integer("normalize_routing_weights", 0));
}

Value quantised_mixture_of_experts(const Node& node) {
  node.choice("quant_type", {"int"});
  for (const std::string_view name :
       {"fc1_expert_weight_bits", "fc2_expert_weight_bits", "fc3_expert_weight_bits"}) {
    if (node.integer(name, expert_weight_bits(node)) != expert_weight_bits(node))
      fail("{} must be the same as expert_weight_bits", name);
  }
  if (node.integer("weights_prepacked", 0) == 1)
    fail("weights_prepacked is not supported; save the weights in the portable layout");
  const std::pair<size_t, std::string_view> kRefused[] = {
      {8, "fc3_experts_weights"}, {9, "fc3_scales"},        {10, "fc3_experts_bias"},
      {13, "fc3_zero_points"},    {15, "fc1_global_scale"}, {16, "fc2_global_scale"},
      {17, "fc1_act_scale"},      {18, "fc2_act_scale"},    {19, "fc1_act_block_scale"},
      {20, "fc2_act_block_scale"}};
  for (const auto& [input, name] : kRefused) node.refuse_input(input, name);
  // Unlike MoE, ONNX Runtime takes the softmax of the selected scores alone, whatever the node
  // says.
  const bool normalises = !node.has(14) || node.integer("normalize_routing_weights", 0);
  return mixture(node, quantised_expert_layer, node.get(14), normalises);
}

constexpr Operator kExperts[] = {
    {"GroupedMatMul", grouped_matmul},
    {"com.microsoft.MoE", mixture_of_experts},
    {"com.microsoft.QMoE", quantised_mixture_of_experts},
};

}  // namespace

Family expert_operators() { return kExperts; }

}  // namespace tenon::formats::onnx
