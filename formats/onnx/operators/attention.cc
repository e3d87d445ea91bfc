// The standard's attention operators.
#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/heads.h"

namespace tenon::formats::onnx {
namespace {

// An input that is either split into heads already, or packed, with their number in an attribute.
Value input_heads(const Node& node, size_t input, std::string_view count) {
  return node[input].rank() == 4 ? node[input] : split_heads(node[input], node.integer(count));
}

Values standard_attention(const Node& node) {
  Value key = input_heads(node, 1, "kv_num_heads"), value = input_heads(node, 2, "kv_num_heads");
  if (node.has(4)) key = concat({node[4], key}, 2);
  if (node.has(5)) value = concat({node[5], value}, 2);
  Attention heads(node, input_heads(node, 0, "q_num_heads"), key, value);
  if (node.has(3)) {
    Value mask = node[3];
    if (mask.dtype() == abstract::boolean) {
      mask = select(mask, scalar_like(key, 0), scalar_like(key, -INFINITY));
    }
    // A short mask hides the keys beyond it.
    const Dim missing = key.dim(2) - mask.dim(-1);
    Shape added(mask.rank());
    added.back() = missing;
    node.builder.require(0, Relation::kLessEqual, missing, "the mask is longer than the keys");
    mask = convert(mask, key.dtype());
    heads.add_bias(pad(mask, scalar_like(mask, -INFINITY), Shape(mask.rank()), added));
  }
  if (node.has(6)) {
    heads.restrict_to(less(iota(node.builder, key.dim(2)), unsqueeze(node[6], {1, 2, 3})));
  }
  if (node.integer("is_causal", 0)) heads.make_causal(node.has(4) ? node[4].dim(2) : 0);

  const Value y = heads.result();
  Values results{node[0].rank() == 3 ? merge_heads(y) : y, key, value};
  if (node.wants(3)) {
    const int64_t stage = node.integer("qk_matmul_output_mode", 0);
    const Value scores = stage < 2 ? heads.capped_scores() : heads.biased_scores();
    results.push_back(convert(stage == 3 ? softmax(scores, 3) : scores, y.dtype()));
  }
  return results;
}

Value flex_attention(const Node& node) {
  const Attention heads(node, node[0], node[1], node[2]);
  if (!node.has_attribute("score_mod") && !node.has_attribute("prob_mod")) return heads.result();
  const auto modified = [&](std::string_view graph, Value x) {
    if (!node.has_attribute(graph)) return x;
    const Values results = node.call(graph, {x});
    if (results.size() != 1) fail("{} must have one output, not {}", graph, results.size());
    return results[0];
  };
  Value scores = heads.scaled_scores();
  scores = convert(scores, node.dtype("softmax_precision", scores.dtype()));
  return heads.mix(modified("prob_mod", softmax(modified("score_mod", scores), 3)));
}

Value rotary_embedding(const Node& node) {
  const Value x = input_heads(node, 0, "num_heads");
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const auto angles = [&](size_t input) {
    const Value rows = node.has(3) ? gather(node[input], {node[3]}, 0) : node[input];
    return slice_axis(rows, -1, 0, floor_div(rotated ? Dim(rotated) : x.dim(3), 2));
  };
  const Value y = rotate_pairs(x, angles(1), angles(2), node.integer("interleaved", 0));
  return node[0].rank() == 3 ? merge_heads(y) : y;
}

// A recurrence over the tokens, whose state is a matrix for each key head.
Values linear_attention(const Node& node) {
  const int64_t heads = node.integer("kv_num_heads"), query_heads = node.integer("q_num_heads");
  if (heads < 1 || query_heads < 1 || query_heads % heads != 0) {
    fail("q_num_heads must be a positive multiple of kv_num_heads");
  }
  const std::string_view rule =
      node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool gated = rule.starts_with("gated"), delta = rule.ends_with("delta");
  const Dim batch = node[0].dim(0), length = node[0].dim(1);
  // [tokens, batch, groups, rows, size]
  const auto by_token = [&](size_t input, const Dim& groups, int64_t rows) {
    const Dim width = floor_div(node[input].dim(2), groups * rows);
    return move_axis(reshape(widened(node[input]), {batch, length, groups, rows, width}), 1, 0);
  };
  Values tokens{by_token(0, heads, query_heads / heads), by_token(1, heads, 1),
                by_token(2, heads, 1)};
  if (gated) tokens.push_back(exp(by_token(4, heads, 1)));
  if (delta) tokens.push_back(by_token(5, node[5].dim(2), 1));
  const Shape state_shape{batch, heads, tokens[1].dim(4), tokens[2].dim(4)};
  const DType wide = tokens[0].dtype();
  const Value initial = node.has(3) ? reshape(convert(node[3], wide), state_shape)
                                    : full(node.builder, state_shape, 0, wide);

  const Values results = scan(node.builder, length, {initial}, tokens, false, [&](const Values& p) {
    const auto column = [](Value row) { return move_axis(row, -1, -2); };
    const Value query = p[1], key = p[2], faded = gated ? p[0] * column(p[4]) : p[0];
    const Value value = delta ? p.back() * (p[3] - matmul(key, faded)) : p[3];
    const Value state = faded + column(key) * value;
    return Values{state, matmul(query, state)};
  });
  const double scale = node.real("scale", 0);
  const Value y =
      scale != 0 ? results[1] * scale : results[1] / sqrt(size(node.builder, state_shape[2], wide));
  const Value packed = reshape(move_axis(y, 0, 1), {batch, length, query_heads * state_shape[3]});
  return {convert(packed, node[0].dtype()), convert(results[0], node[node.has(3) ? 3 : 0].dtype())};
}

constexpr Operator kAttentions[] = {
    {"Attention", standard_attention},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview.FlexAttention", flex_attention},
};

}  // namespace

Family attention_operators() { return kAttentions; }

}  // namespace tenon::formats::onnx
