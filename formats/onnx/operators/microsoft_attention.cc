// ONNX Runtime's attention operators.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/heads.h"
#include "formats/onnx/operators/levels.h"

namespace tenon::formats::onnx {
namespace {

// The first input, [batch, heads, length, size], whether or not its heads are packed.
Value heads_to_rotate(const Node& node) {
  node.refuse_option("is_packed_batching");
  if (node[0].rank() != 3) return node[0];
  int64_t heads = node.integer("num_heads", 0);
  if (heads == 0) heads = floor_div(node[0].dim(2), 2 * node[2].dim(1)).constant().value_or(0);
  return split_heads(node[0], heads);
}

Dim rotated_pairs(const Node& node, Value x) {
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  return floor_div(rotated ? Dim(rotated) : x.dim(3), 2);
}

Value microsoft_rotary_embedding(const Node& node) {
  if (node.real("scale", 1) != 1) fail("the attribute scale is not supported");
  const Value x = heads_to_rotate(node);
  Value places = node[1];
  // One number is the position of the first token.
  if (places.rank() < 2) places = reshape(places, {1, 1}) + iota(node.builder, x.dim(2));
  const Dim pairs = rotated_pairs(node, x);
  const Value y = rotated_at(x, places, slice_axis(node[2], 1, 0, pairs),
                             slice_axis(node[3], 1, 0, pairs), node.integer("interleaved", 0));
  return node[0].rank() == 3 ? merge_heads(y) : y;
}

// For each pair, which of a token's three positions it turns by: time, height or width.
Value position_streams(const Node& node, const Dim& pairs) {
  Builder& builder = node.builder;
  const Shape sections = as_dims(entries(node, "mrope_section", 3, 0));
  builder.require(sections[0] + sections[1] + sections[2], Relation::kEqual, pairs,
                  "mrope_section does not add up to the pairs");
  const Value pair = iota(builder, pairs);
  const int64_t layout = node.integer("mrope_layout", 0);
  if (layout == 0) {
    const auto is_past = [&](const Dim& end) {
      return convert(less_equal(size(builder, end), pair), abstract::int64);
    };
    return is_past(sections[0]) + is_past(sections[0] + sections[1]);
  }
  if (layout != 1) fail("mrope_layout must be 0 or 1, not {}", layout);
  const Value turn = rem(pair, size(builder, 3));
  return select(less(pair / 3, gather(sizes(builder, sections), {turn}, 0)), turn,
                size(builder, 0));
}

Value multimodal_rotary_embedding(const Node& node) {
  const Value x = heads_to_rotate(node);
  const Dim pairs = rotated_pairs(node, x);
  const Value all = with_shape(node[1], {3, x.dim(0), x.dim(2)}, "position_ids");
  const Value places = gather(move_axis(all, 0, 2), {position_streams(node, pairs)}, 2);
  const auto angles = [&](size_t input) {
    return gather(node[input], {places, iota(node.builder, pairs)}, 0) * node.real("scale", 1);
  };
  const Value cosines = angles(2);
  const Value y = rotate_pairs(x, cosines, angles(3), node.integer("interleaved", 0));
  return node[0].rank() == 3 ? merge_heads(y) : y;
}

// Which keys count. A vector holds each sequence's end, and then perhaps each one's start. One of
// 3 * batch + 2 entries goes on with running totals instead, which add nothing to the ends.
Value unpadded_keys(Value mask, const Dim& batch, const AttentionBuilder& heads) {
  const Dim& keys = heads.key_count();
  const auto shown = [&](const Shape& shape) {
    return less(scalar_like(mask, 0), with_shape(mask, shape, "the mask"));
  };
  if (mask.rank() == 2) return unsqueeze(shown({batch, keys}), {1, 2});
  if (mask.rank() == 3) return unsqueeze(shown({batch, heads.query_count(), keys}), {1});
  require_rank(mask, 1, "a mask that is not [batch, keys] or [batch, queries, keys]");
  Builder& builder = *mask.builder;
  const Dim& given = mask.dim(0);
  const auto distance = [&](const Dim& length) { return max(given - length, length - given); };
  builder.require(min(min(distance(batch), distance(2 * batch)), distance(3 * batch + 2)),
                  Relation::kEqual, 0,
                  "a mask of lengths must have batch, 2 * batch or 3 * batch + 2 entries");
  const Value padded = pad(as_index(mask), size(builder, 0), {0}, {batch});
  const auto bound = [&](const Dim& start) {
    return unsqueeze(slice_axis(padded, 0, start, batch), {1, 2, 3});
  };
  const Value has_starts = equal(size(builder, given), size(builder, 2 * batch));
  const Value starts = select(has_starts, bound(batch), size(builder, 0));
  return less(iota(builder, keys), bound(0)) & less_equal(starts, iota(builder, keys));
}

// Query i sees the keys up to past + i. If there are more new keys than queries, ONNX Runtime
// shows the last query all of them.
void make_unidirectional(AttentionBuilder& heads, Builder& builder, const Dim& past) {
  if (proves_equal(past + heads.query_count(), heads.key_count())) return heads.make_causal();
  const Value row = positions(builder, heads.query_count(), 0, 2);
  const Value is_last = equal(row, size(builder, heads.query_count() - 1));
  heads.hide_unless(less_equal(iota(builder, heads.key_count()), row + size(builder, past)) |
                    is_last);
}

// The inputs in which Attention and MultiHeadAttention differ only by position.
struct PaddedInputs {
  Value mask, bias;
  Dim past;
};

AttentionBuilder padded_attention(const Node& node, const Values& qkv, const PaddedInputs& inputs) {
  AttentionBuilder heads(qkv[0], qkv[1], qkv[2], attention_settings(node));
  if (inputs.bias) add_attention_bias(heads, inputs.bias);
  if (node.integer("unidirectional", 0)) make_unidirectional(heads, node.builder, inputs.past);
  if (inputs.mask) {
    heads.penalise_unless(unpadded_keys(inputs.mask, qkv[0].dim(0), heads),
                          node.real("mask_filter_value", -10000));
  }
  return heads;
}

// `projected` holds the queries, keys and values side by side, and `past` the last two stacked.
Values attend_to_projection(const Node& node, Value projected, Value past, PaddedInputs inputs) {
  node.refuse_option("do_rotary");
  node.refuse_option("past_present_share_buffer");
  Shape widths = as_dims(node.integers("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, floor_div(node[1].dim(1), 3));
  if (widths.size() != 3) fail("qkv_hidden_sizes must have 3 entries");
  node.builder.require(widths[0] + widths[1] + widths[2], Relation::kEqual, projected.dim(-1),
                       "the queries, keys and values do not add up to the weights' width");
  Values qkv;
  Dim start = 0;
  for (int i = 0; i < 3; start += widths[i++]) {
    qkv.push_back(
        split_heads(slice_axis(projected, 2, start, widths[i]), node.integer("num_heads")));
    if (i == 0 || !past) continue;
    qkv[i] = concat({pick(past, 0, i - 1), qkv[i]}, 2);
  }
  if (past) inputs.past = past.dim(3);
  const Value y = merge_heads(padded_attention(node, qkv, inputs).result());
  if (!node.wants(1)) return {y};
  return {y, concat({unsqueeze(qkv[1], {0}), unsqueeze(qkv[2], {0})}, 0)};
}

Values projecting_attention(const Node& node) {
  node.refuse_input(6, "past_sequence_length");
  Value projected = matmul(node[0], node[1]);
  if (node.has(2)) projected = projected + with_shape(node[2], {projected.dim(-1)}, "the bias");
  return attend_to_projection(node, projected, node.get(4),
                              {.mask = node.get(3), .bias = node.get(5)});
}

Values quantised_attention(const Node& node) {
  const Value sums = integer_product(node[0], node[1], node.get(6), node.get(7));
  const Value projected = scaled_sums(sums, node[3], node[4], node[2]);
  return attend_to_projection(node, projected, node.get(8), {.mask = node.get(5)});
}

Values multi_head_attention(const Node& node) {
  node.refuse_input(8, "past_sequence_length");
  node.refuse_input(9, "cache_indirection");
  const int64_t count = node.integer("num_heads");
  // An input of rank 5 packs several as [batch, length, heads, several, size]. Keys and values of
  // rank 4 come from an earlier step, with their bias in them.
  Values qkv;
  for (size_t input = 0; qkv.size() < 3; ++input) {
    const Value x = node[input];
    if (x.rank() != 5) qkv.push_back(x.rank() == 4 ? x : split_heads(x, count));
    for (int i = 0; x.rank() == 5 && qkv.size() < 3; ++i) {
      qkv.push_back(transpose(pick(x, 3, i), {0, 2, 1, 3}));
    }
  }
  if (node.has(6) != node.has(7)) fail("needs both past_key and past_value, or neither");
  if (node.has(3))
    with_shape(node[3], {count * (qkv[0].dim(3) + qkv[1].dim(3) + qkv[2].dim(3))}, "the bias");
  Dim start = 0;
  for (size_t i = 0; i < 3; start += count * qkv[i++].dim(3)) {
    if (node.has(3) && !(node.has(i) && node[i].rank() == 4)) {
      const Dim width = qkv[i].dim(3);
      qkv[i] = qkv[i] + reshape(slice_axis(node[3], 0, start, count * width), {count, 1, width});
    }
    if (i > 0 && node.has(5 + i)) qkv[i] = concat({node[5 + i], qkv[i]}, 2);
  }
  const PaddedInputs inputs{
      .mask = node.get(4), .bias = node.get(5), .past = node.has(6) ? node[6].dim(2) : 0};
  const AttentionBuilder heads = padded_attention(node, qkv, inputs);
  return {merge_heads(heads.result()), qkv[1], qkv[2],
          node.wants(3) ? convert(heads.masked_scores(), qkv[0].dtype()) : Value{}};
}

constexpr Operator kMicrosoftAttentions[] = {
    {"com.microsoft.Attention", projecting_attention},
    {"com.microsoft.MRotaryEmbedding", multimodal_rotary_embedding},
    {"com.microsoft.QAttention", quantised_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding},
};

}  // namespace

Family microsoft_attention_operators() { return kMicrosoftAttentions; }

}  // namespace tenon::formats::onnx
