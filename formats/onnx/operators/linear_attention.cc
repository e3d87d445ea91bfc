// LinearAttention: a recurrence over the tokens, whose state is a matrix for each value head.
#include <algorithm>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

struct HeadCounts {
  int64_t query, key, value;
};

// Either several query heads read one state, or several states share a query and a key.
HeadCounts head_counts(const Node& node) {
  const int64_t query = node.integer("q_num_heads"), key = node.integer("kv_num_heads");
  const int64_t value = node.integer("v_num_heads", 0);
  if (key < 1 || query < 1 || query % key != 0) {
    fail("q_num_heads must be a positive multiple of kv_num_heads");
  }
  if (value < 0 || (value > 0 && (query != key || value % key != 0))) {
    fail("v_num_heads must be 0, or a multiple of kv_num_heads, which q_num_heads must then equal");
  }
  return {.query = query, .key = key, .value = value > 0 ? value : key};
}

// In ONNX Runtime, kv_num_heads counts the states, and the width of the keys tells their heads.
HeadCounts microsoft_head_counts(const Node& node) {
  const int64_t query = node.integer("q_num_heads"), value = node.integer("kv_num_heads");
  if (query < 1 || value < 1 || std::max(query, value) % std::min(query, value) != 0) {
    fail("q_num_heads and kv_num_heads must be positive, and one a multiple of the other");
  }
  const Dim key_heads = floor_div(node[1].dim(-1) * query, max(node[0].dim(-1), 1));
  const int64_t key = key_heads.constant().value_or(value);
  if (key < 1 || value % key != 0) fail("kv_num_heads must be a multiple of the heads of the key");
  return {.query = query, .key = key, .value = value};
}

// [tokens, batch, heads, size], from an input that is [batch, tokens, heads * size].
Value heads_by_token(const Node& node, size_t input, const Dim& heads) {
  const Dim batch = node[0].dim(0), length = node[0].dim(1), packed = node[input].dim(-1);
  const Value x = with_shape(node[input], {batch, length, packed}, "each input but past_state");
  return move_axis(reshape(widened(x), {batch, length, heads, floor_div(packed, heads)}), 1, 0);
}

// The heads of x as [tokens, batch, states, rows, size]: repeated if they are fewer than the
// states, and stacked as rows if they are more.
Value rows_by_state(Value x, int64_t heads, int64_t states) {
  if (heads < states)
    x = broadcast(unsqueeze(x, {3}), {x.dim(0), x.dim(1), heads, states / heads, x.dim(3)});
  return reshape(x, {x.dim(0), x.dim(1), states, std::max<int64_t>(heads / states, 1), x.dim(-1)});
}

Values attend_linearly(const Node& node, const HeadCounts& heads) {
  Builder& builder = node.builder;
  const std::string_view rule =
      node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool gated = rule.starts_with("gated"), delta = rule.ends_with("delta");
  if (!gated && node.has(4)) fail("the update_rule \"{}\" has no use for the input decay", rule);
  if (!delta && node.has(5)) fail("the update_rule \"{}\" has no use for the input beta", rule);

  const auto rows = [&](size_t input, int64_t count) {
    return rows_by_state(heads_by_token(node, input, count), count, heads.value);
  };
  Values tokens{rows(0, heads.query), rows(1, heads.key), rows(2, heads.value)};
  const Dim batch = node[0].dim(0), length = node[0].dim(1);
  const Dim key_size = tokens[1].dim(4), value_size = tokens[2].dim(4);
  if (gated) {
    tokens.push_back(exp(rows(4, heads.value)));
    builder.require(tokens.back().dim(4), Relation::kBroadcasts, key_size,
                    "decay does not fit the keys");
  }
  if (delta) {
    builder.require(node[5].dim(-1), Relation::kBroadcasts, heads.value,
                    "beta does not fit the heads");
    tokens.push_back(unsqueeze(heads_by_token(node, 5, node[5].dim(-1)), {4}));
  }
  const Shape state_shape{batch, heads.value, key_size, value_size};
  const DType wide = tokens[0].dtype();
  const Value initial = node.has(3) ? convert(with_shape(node[3], state_shape, "past_state"), wide)
                                    : full(builder, state_shape, 0, wide);

  const auto step = [&](const Values& given) {
    const auto column = [](Value row) { return move_axis(row, -1, -2); };
    const Value query = given[1], key = given[2];
    const Value faded = gated ? given[0] * column(given[4]) : given[0];
    const Value value = delta ? given.back() * (given[3] - matmul(key, faded)) : given[3];
    const Value state = reshape(faded + column(key) * value, state_shape);
    Values results{state, matmul(query, state)};
    if (node.wants(2)) results.push_back(state);
    return results;
  };
  const Values results = scan(builder, length, {initial}, tokens, false, step);

  const double scale = node.real("scale", 0);
  const Value y =
      scale != 0 ? results[1] * scale : results[1] / sqrt(size(builder, key_size, wide));
  const Dim width = std::max(heads.query, heads.value) * value_size;
  const DType state_dtype = node[node.has(3) ? 3 : 0].dtype();
  return {convert(reshape(move_axis(y, 0, 1), {batch, length, width}), node[0].dtype()),
          convert(results[0], state_dtype),
          node.wants(2) ? convert(move_axis(results[2], 0, 1), state_dtype) : Value{}};
}

Values linear_attention(const Node& node) { return attend_linearly(node, head_counts(node)); }

Values microsoft_linear_attention(const Node& node) {
  node.refuse_option("state_window");
  return attend_linearly(node, microsoft_head_counts(node));
}

// The decay and the beta of a gated delta rule, from their projections.
Values linear_attention_gates(const Node& node) {
  const Value projected = widened(node[0]);
  const auto per_head = [&](size_t input, std::string_view what) {
    return convert(with_shape(node[input], {projected.dim(-1)}, what), projected.dtype());
  };
  const Value rate = softplus(projected + per_head(1, "dt_bias"));
  const Value decay = convert(per_head(2, "decay_scale") * rate, node[0].dtype());
  return {decay, node.wants(1) ? sigmoid(with_shape(node[3], projected.shape(), "b")) : Value{}};
}

constexpr Operator kLinearAttentions[] = {
    {"LinearAttention", linear_attention},
    {"com.microsoft.LinearAttention", microsoft_linear_attention},
    {"com.microsoft.LinearAttentionGate", linear_attention_gates},
};

}  // namespace

Family linear_attention_operators() { return kLinearAttentions; }

}  // namespace tenon::formats::onnx
