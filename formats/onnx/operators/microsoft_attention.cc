// ONNX Runtime's attention operators.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/heads.h"

namespace tenon::formats::onnx {
namespace {

// `places` is [batch or 1, length].
Value rotated_at(Value x, Value places, Value cosines, Value sines, bool interleaved) {
  return rotate_pairs(x, gather(cosines, {places}, 0), gather(sines, {places}, 0), interleaved);
}

Value microsoft_rotary_embedding(const Node& node) {
  node.refuse_option("is_packed_batching");
  if (node.real("scale", 1) != 1) fail("the attribute scale is not supported");
  Value x = node[0], places = node[1];
  if (x.rank() == 3) {
    int64_t heads = node.integer("num_heads", 0);
    if (heads == 0) heads = floor_div(x.dim(2), 2 * node[2].dim(1)).constant().value_or(0);
    x = split_heads(x, heads);
  }
  // One number is the position of the first token.
  if (places.rank() < 2) places = reshape(places, {1, 1}) + iota(node.builder, x.dim(2));
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(rotated ? Dim(rotated) : x.dim(3), 2);
  const Value y = rotated_at(x, places, slice_axis(node[2], 1, 0, pairs),
                             slice_axis(node[3], 1, 0, pairs), node.integer("interleaved", 0));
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

// It has an entry for each query and key, but the batch and the heads may share them.
void add_attention_bias(AttentionBuilder& heads, Value bias) {
  require_rank(bias, 4, "attention_bias");
  const Shape shape{bias.dim(0), bias.dim(1), heads.query_count(), heads.key_count()};
  heads.add_bias(with_shape(bias, shape, "attention_bias"));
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

Values projecting_attention(const Node& node) {
  node.refuse_option("do_rotary");
  node.refuse_option("past_present_share_buffer");
  node.refuse_input(6, "past_sequence_length");
  Shape widths = as_dims(node.integers("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, floor_div(node[1].dim(1), 3));
  if (widths.size() != 3) fail("qkv_hidden_sizes must have 3 entries");
  Value projected = matmul(node[0], node[1]);
  if (node.has(2)) projected = projected + with_shape(node[2], {projected.dim(-1)}, "the bias");
  node.builder.require(widths[0] + widths[1] + widths[2], Relation::kEqual, projected.dim(-1),
                       "the queries, keys and values do not add up to the weights' width");
  Values qkv;
  Dim start = 0;
  for (int i = 0; i < 3; start += widths[i++]) {
    qkv.push_back(
        split_heads(slice_axis(projected, 2, start, widths[i]), node.integer("num_heads")));
    if (i == 0 || !node.has(4)) continue;
    qkv[i] = concat({pick(node[4], 0, i - 1), qkv[i]}, 2);
  }
  const PaddedInputs inputs{
      .mask = node.get(3), .bias = node.get(5), .past = node.has(4) ? node[4].dim(3) : 0};
  const Value y = merge_heads(padded_attention(node, qkv, inputs).result());
  if (!node.wants(1)) return {y};
  return {y, concat({unsqueeze(qkv[1], {0}), unsqueeze(qkv[2], {0})}, 0)};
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

// The cache, lengthened to `length` if it is shorter, with new rows at places[batch, rows].
Value written_cache(Value past, Value rows, Value places, const Dim& length) {
  Builder& builder = *rows.builder;
  if (past) {
    for (const int axis : {0, 1, 3})
      builder.require(past.dim(axis), Relation::kEqual, rows.dim(axis),
                      "the cache does not fit the new keys or values");
  }
  const Value room =
      past ? pad(past, scalar_like(past, 0), Shape(4), {0, 0, max(length - past.dim(2), 0), 0})
           : full(builder, {rows.dim(0), rows.dim(1), length, rows.dim(3)}, 0, rows.dtype());
  const Values indices{positions(builder, rows.dim(0), 0, 3), positions(builder, rows.dim(1), 1, 3),
                       unsqueeze(places, {1})};
  return scatter(room, rows, indices, 0, "replace");
}

Values grouped_query_heads(const Node& node) {
  const int64_t count = node.integer("num_heads"), shared = node.integer("kv_num_heads");
  if (node.has(1)) {
    const Shape rows{node[0].dim(0), node[0].dim(1), node[1].dim(-1)};
    return {
        split_heads(node[0], count), split_heads(with_shape(node[1], rows, "the key"), shared),
        split_heads(with_shape(node[2], with_size(rows, 2, node[2].dim(-1)), "the value"), shared)};
  }
  if (node.has(2)) fail("has a value but no key");
  const Value all = split_heads(node[0], count + 2 * shared);
  return {slice_axis(all, 1, 0, count), slice_axis(all, 1, count, shared),
          slice_axis(all, 1, count + shared, shared)};
}

void refuse_other_caches(const Node& node) {
  node.refuse_option("sliding_window_cache");
  node.refuse_option("kv_cache_bit_width");
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  node.refuse_input(12, "k_scale");
  node.refuse_input(13, "v_scale");
  node.refuse_input(16, "query_seqlens");
}

// Each sequence of the batch has its own length, and the cache may be longer than all of them.
Values group_query_attention(const Node& node) {
  refuse_other_caches(node);
  node.refuse_option("qk_output");
  if (node.has(3) != node.has(4)) fail("needs both past_key and past_value, or neither");
  Builder& builder = node.builder;
  Values qkv = grouped_query_heads(node);
  const Dim batch = qkv[0].dim(0), length = qkv[0].dim(2);
  const Dim total = as_sizes(reshape(node[6], {}))[0];
  const Value ends = reshape(convert(node[5], abstract::int64), {batch, 1}) + 1;
  // A first prompt is padded on the right, and so may end before its length.
  const Value places = relu(ends - size(builder, length)) + iota(builder, length);
  for (const int i : {0, 1}) {
    if (node.has(14 + i)) {
      const double epsilon = node.real("qk_norm_epsilon", 1e-6F);
      qkv[i] = rms_norm(qkv[i], node[14 + i],
                        node.real(i ? "k_norm_epsilon" : "q_norm_epsilon", epsilon));
    }
    if (node.integer("do_rotary", 0)) {
      qkv[i] = rotated_at(qkv[i], node.has(9) ? node[9] : places, node[7], node[8],
                          node.integer("rotary_interleaved", 0));
    }
  }
  const Value keys = written_cache(node.get(3), qkv[1], places, total);
  const Value rows = finite_unless(unsqueeze(less(places, ends), {1, 3}), qkv[2]);
  const Value values = written_cache(node.get(4), rows, places, total);

  AttentionBuilder heads(qkv[0], slice_axis(keys, 2, 0, total), slice_axis(values, 2, 0, total),
                         attention_settings(node));
  if (node.integer("causal", 1)) {
    heads.limit_keys(maximum(squeeze(ends, {1}), size(builder, length)));
    heads.make_causal();
  } else {
    heads.limit_keys(squeeze(ends, {1}));
  }
  if (const int64_t window = node.integer("local_window_size", -1); window > 0) {
    heads.hide_unless(
        less(unsqueeze(places, {1, 3}) - iota(builder, total), size(builder, window)));
  }
  if (node.has(10)) add_attention_bias(heads, slice_axis(node[10], 3, 0, total));
  if (node.has(11)) {
    heads.add_sinks(with_shape(node[11], {qkv[0].dim(1)}, "head_sink"));
  } else if (node.integer("smooth_softmax", 0) == 1) {
    heads.add_sinks(full(builder, {1}, 0, qkv[0].dtype()));
  }
  return {merge_heads(heads.result()), keys, values};
}

constexpr Operator kMicrosoftAttentions[] = {
    {"com.microsoft.Attention", projecting_attention},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding},
};

}  // namespace

Family microsoft_attention_operators() { return kMicrosoftAttentions; }

}  // namespace tenon::formats::onnx
