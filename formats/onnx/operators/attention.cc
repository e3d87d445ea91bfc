// The standard's attention operators.
#include <cmath>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/heads.h"

namespace tenon::formats::onnx {
namespace {

// An input that is either split into heads already, or packed, with their number in an attribute.
Value input_heads(const Node& node, size_t input, std::string_view count) {
  if (node[input].rank() != 4) return split_heads(node[input], node.integer(count));
  if (const int64_t declared = node.integer(count, 0)) {
    node.builder.require(declared, Relation::kEqual, node[input].dim(1),
                         fmt::format("{} does not fit the input", count));
  }
  return node[input];
}

// attn_mask, lengthened so that it hides the keys beyond it.
Value padded_mask(Value mask, const Dim& keys) {
  require_least_rank(mask, 1, "attn_mask");
  const Dim missing = keys - mask.dim(-1);
  mask.builder->require(0, Relation::kLessEqual, missing, "attn_mask is longer than the keys");
  if (is_integer(mask.dtype())) mask = convert(mask, abstract::float32);
  const Value hidden = scalar_like(mask, is_floating(mask.dtype()) ? -INFINITY : 0);
  const Shape none(mask.rank());
  return pad(mask, hidden, none, with_size(none, -1, missing));
}

// Exporters write the lowest float for a hidden key, and ONNX Runtime takes it so. To the standard
// it is a number like any other, which leaves a row of them attending to every key.
void apply_mask(AttentionBuilder& heads, Value mask) {
  if (mask.dtype() == abstract::boolean) return heads.hide_unless(mask);
  const Value hides = less_equal(mask, scalar_like(mask, lowest_finite(mask.dtype())));
  heads.add_bias(select(hides, scalar_like(mask, -INFINITY), mask));
}

int64_t window_size(const Node& node, std::string_view name) {
  const int64_t given = node.integer(name, -1);
  if (given < -1) fail("{} must be -1 or more, not {}", name, given);
  return given;
}

// The queries follow the past if there is one, and else are the last of the keys that are not
// padding, if those are given, and else are the first.
void restrict_by_position(const Node& node, AttentionBuilder& heads) {
  Builder& builder = node.builder;
  const Dim past = node.has(4) ? node[4].dim(2) : 0;
  Value first = size(builder, past);
  bool are_last = proves_equal(past + heads.query_count(), heads.key_count());
  if (node.has(6)) {
    const Value lengths = as_index(with_shape(node[6], {node[0].dim(0)}, "nonpad_kv_seqlen"));
    heads.limit_keys(lengths);
    are_last = !node.has(4);
    if (are_last) first = unsqueeze(lengths, {1, 2, 3}) - size(builder, heads.query_count());
  }
  const Value ahead =
      iota(builder, heads.key_count()) - (first + positions(builder, heads.query_count(), 0, 2));
  if (const int64_t left = window_size(node, "left_window_size"); left >= 0) {
    heads.hide_unless(less_equal(-ahead, size(builder, left)));
  }
  if (const int64_t right = window_size(node, "right_window_size"); right >= 0) {
    heads.hide_unless(less_equal(ahead, size(builder, right)));
  }
  if (!node.integer("is_causal", 0)) return;
  if (are_last) return heads.make_causal();
  heads.hide_unless(less_equal(ahead, size(builder, 0)));
}

Value reported_scores(const Node& node, const AttentionBuilder& heads) {
  switch (const int64_t stage = node.integer("qk_matmul_output_mode", 0)) {
    case 0:
      return heads.scaled_scores();
    case 1:
      return heads.capped_scores();
    case 2:
      return heads.masked_scores();
    case 3:
      return heads.probabilities();
    default:
      fail("qk_matmul_output_mode must be from 0 to 3, not {}", stage);
  }
}

Values standard_attention(const Node& node) {
  Value key = input_heads(node, 1, "kv_num_heads"), value = input_heads(node, 2, "kv_num_heads");
  if (node.has(4) != node.has(5)) fail("needs both past_key and past_value, or neither");
  if (node.has(4)) {
    key = concat({node[4], key}, 2);
    value = concat({node[5], value}, 2);
  }
  AttentionBuilder heads(input_heads(node, 0, "q_num_heads"), key, value, attention_settings(node));
  if (node.has(3)) apply_mask(heads, padded_mask(node[3], key.dim(2)));
  restrict_by_position(node, heads);
  const Value y = heads.result();
  return {node[0].rank() == 3 ? merge_heads(y) : y, key, value,
          node.wants(3) ? convert(reported_scores(node, heads), y.dtype()) : Value{}};
}

Value flex_attention(const Node& node) {
  const AttentionBuilder heads(node[0], node[1], node[2], attention_settings(node));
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

constexpr Operator kAttentions[] = {
    {"Attention", standard_attention},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview.FlexAttention", flex_attention},
};

}  // namespace

Family attention_operators() { return kAttentions; }

}  // namespace tenon::formats::onnx
