// ONNX Runtime's own operators, which its optimiser and its model builder write into transformers.
// Its normalisations and quantised products stand with those families.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/heads.h"

namespace tenon::formats::onnx {
namespace {

// ---- Activations, products and embeddings ----

Value with_bias_input(const Node& node) { return node.has(1) ? node[0] + node[1] : node[0]; }
Value bias_gelu(const Node& node) { return gelu(with_bias_input(node)); }
Value fast_gelu(const Node& node) { return gelu_tanh(with_bias_input(node)); }

Value quick_gelu(const Node& node) {
  const double alpha = node.real("alpha", 1.702F);
  return alpha == 1 ? silu(node[0]) : node[0] * sigmoid(node[0] * alpha);
}

Value fused_matmul(const Node& node) {
  const auto operand = [&](size_t input, std::string_view batch, std::string_view matrix) {
    Value x = node[input];
    if (node.integer(batch, 0)) x = move_axis(x, 0, -2);
    return node.integer(matrix, 0) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value a = operand(0, "transBatchA", "transA"), b = operand(1, "transBatchB", "transB");
  return matrix_product(a, b) * node.real("alpha", 1);
}

Values embed_and_normalise(const Node& node) {
  const Value words = node[0];
  const Value places = node.has(8) ? node[8] : iota(node.builder, words.dim(1));
  Value sum = gather(node[2], {words}, 0) + gather(node[3], {places}, 0);
  if (node.has(1)) sum = sum + gather(node[4], {node[1]}, 0);
  const Value lengths = node.has(7) ? squeeze(reduce_sum(node[7], {1}), {1})
                                    : full(node.builder, {words.dim(0)}, 0, abstract::int32);
  return {layer_norm(sum, node[5], node[6], node.real("epsilon", 1e-12F)), lengths, sum};
}

// ---- Attention ----

void refuse_input(const Node& node, size_t input, std::string_view name) {
  if (node.has(input)) fail("the input {} is not supported", name);
}

void refuse_option(const Node& node, std::string_view name) {
  if (node.integer(name, 0)) fail("the attribute {} is not supported", name);
}

// `places` is [batch or 1, length].
Value rotated_at(Value x, Value places, Value cosines, Value sines, bool interleaved) {
  return rotate_pairs(x, gather(cosines, {places}, 0), gather(sines, {places}, 0), interleaved);
}

Value microsoft_rotary_embedding(const Node& node) {
  refuse_option(node, "is_packed_batching");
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

// Which keys count. A vector holds each sequence's end, and then perhaps each one's start.
Value unpadded_keys(Value mask, const Dim& batch, const Dim& keys) {
  if (mask.rank() == 2) return unsqueeze(less(scalar_like(mask, 0), mask), {1, 2});
  if (mask.rank() == 3) return unsqueeze(less(scalar_like(mask, 0), mask), {1});
  require_rank(mask, 1, "a mask that is not [batch, keys] or [batch, queries, keys]");
  Builder& builder = *mask.builder;
  builder.require(mask.dim(0), Relation::kLessEqual, 2 * batch, "the mask has too many entries");
  const Value both = pad(mask, scalar_like(mask, 0), {0}, {2 * batch - mask.dim(0)});
  const Value bounds = reshape(convert(both, abstract::int64), {2, batch, 1, 1});
  const auto bound = [&](int i) { return move_axis(slice_axis(bounds, 0, i, 1), 0, 1); };
  return less(iota(builder, keys), bound(0)) & less_equal(bound(1), iota(builder, keys));
}

Attention padded_attention(const Node& node, const Values& qkv, Value mask, Value bias) {
  Attention heads(node, qkv[0], qkv[1], qkv[2]);
  const Dim keys = heads.key.dim(2);
  if (bias) heads.add_bias(bias);
  if (mask) {
    heads.restrict_to(unpadded_keys(mask, heads.key.dim(0), keys),
                      node.real("mask_filter_value", -10000));
  }
  if (node.integer("unidirectional", 0)) heads.make_causal(keys - heads.query.dim(2));
  return heads;
}

Values projecting_attention(const Node& node) {
  refuse_option(node, "do_rotary");
  refuse_option(node, "past_present_share_buffer");
  Shape widths = as_dims(node.integers("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, floor_div(node[1].dim(1), 3));
  if (widths.size() != 3) fail("qkv_hidden_sizes must have 3 entries");
  Value projected = matmul(node[0], node[1]);
  if (node.has(2)) projected = projected + node[2];
  Values qkv;
  Dim start = 0;
  for (int i = 0; i < 3; start += widths[i++]) {
    qkv.push_back(
        split_heads(slice_axis(projected, 2, start, widths[i]), node.integer("num_heads")));
    if (i == 0 || !node.has(4)) continue;
    qkv[i] = concat({pick(node[4], 0, i - 1), qkv[i]}, 2);
  }
  const Value y = merge_heads(padded_attention(node, qkv, node.get(3), node.get(5)).result());
  if (!node.wants(1)) return {y};
  return {y, concat({unsqueeze(qkv[1], {0}), unsqueeze(qkv[2], {0})}, 0)};
}

Values multi_head_attention(const Node& node) {
  refuse_input(node, 8, "past_sequence_length");
  refuse_input(node, 9, "cache_indirection");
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
  Dim start = 0;
  for (size_t i = 0; i < 3; start += count * qkv[i++].dim(3)) {
    if (node.has(3) && !(node.has(i) && node[i].rank() == 4)) {
      const Dim width = qkv[i].dim(3);
      qkv[i] = qkv[i] + reshape(slice_axis(node[3], 0, start, count * width), {count, 1, width});
    }
    if (i > 0 && node.has(5 + i)) qkv[i] = concat({node[5 + i], qkv[i]}, 2);
  }
  const Attention heads = padded_attention(node, qkv, node.get(4), node.get(5));
  return {merge_heads(heads.result()), qkv[1], qkv[2],
          node.wants(3) ? convert(heads.biased_scores(), qkv[0].dtype()) : Value{}};
}

// The cache, lengthened to `length` if it is shorter, with new rows at places[batch, rows].
Value written_cache(Value past, Value rows, Value places, const Dim& length) {
  Builder& builder = *rows.builder;
  const Value room =
      past ? pad(past, scalar_like(past, 0), Shape(4), {0, 0, max(length - past.dim(2), 0), 0})
           : full(builder, {rows.dim(0), rows.dim(1), length, rows.dim(3)}, 0, rows.dtype());
  const Values indices{positions(builder, rows.dim(0), 0, 3), positions(builder, rows.dim(1), 1, 3),
                       unsqueeze(places, {1})};
  return scatter(room, rows, indices, 0, "replace");
}

// A softmax in which each head has one more score, which takes its share and yields nothing.
Value softmax_with_sinks(Value scores, Value sinks) {
  const Shape column{scores.dim(0), scores.dim(1), scores.dim(2), 1};
  const Value all = concat({scores, broadcast(sinks, column)}, 3);
  return slice_axis(softmax(all, 3), 3, 0, scores.dim(3));
}

Values grouped_query_heads(const Node& node) {
  const int64_t count = node.integer("num_heads"), shared = node.integer("kv_num_heads");
  if (node.has(1)) {
    return {split_heads(node[0], count), split_heads(node[1], shared),
            split_heads(node[2], shared)};
  }
  const Value all = split_heads(node[0], count + 2 * shared);
  return {slice_axis(all, 1, 0, count), slice_axis(all, 1, count, shared),
          slice_axis(all, 1, count + shared, shared)};
}

// Each sequence of the batch has its own length, and the cache may be longer than all of them.
Values group_query_attention(const Node& node) {
  refuse_option(node, "sliding_window_cache");
  refuse_option(node, "qk_output");
  refuse_input(node, 12, "k_scale");
  refuse_input(node, 13, "v_scale");
  refuse_input(node, 16, "query_seqlens");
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
  const Value values = written_cache(node.get(4), qkv[2], places, total);

  Attention heads(node, qkv[0], slice_axis(keys, 2, 0, total), slice_axis(values, 2, 0, total));
  const Value column = iota(builder, total), row = unsqueeze(places, {1, 3});
  Value allowed =
      node.integer("causal", 1) ? less_equal(column, row) : less(column, unsqueeze(ends, {1, 3}));
  if (const int64_t window = node.integer("local_window_size", -1); window > 0) {
    allowed = allowed & less(row - size(builder, window), column);
  }
  heads.restrict_to(allowed);
  if (node.has(10)) heads.add_bias(slice_axis(node[10], 3, 0, total));
  if (!node.has(11) && node.integer("smooth_softmax", 0) != 1) {
    return {merge_heads(heads.result()), keys, values};
  }
  const Value scores = heads.biased_scores();
  const Value sinks = node.has(11) ? unsqueeze(widened(node[11]), {1, 2}) : scalar_like(scores, 0);
  return {merge_heads(heads.mix(softmax_with_sinks(scores, sinks))), keys, values};
}

constexpr Operator kMicrosoft[] = {
    {"com.microsoft.Attention", projecting_attention},
    {"com.microsoft.BiasGelu", bias_gelu},
    {"com.microsoft.EmbedLayerNormalization", embed_and_normalise},
    {"com.microsoft.FastGelu", fast_gelu},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", bias_gelu},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.QuickGelu", quick_gelu},
    {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding},
};

}  // namespace

Family microsoft_operators() { return kMicrosoft; }

}  // namespace tenon::formats::onnx
