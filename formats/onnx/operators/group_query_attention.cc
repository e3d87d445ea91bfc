// ONNX Runtime's GroupQueryAttention, which its model builder writes into decoders.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/heads.h"

namespace tenon::formats::onnx {
namespace {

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
  node.refuse_option("kv_cache_bit_width");
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  node.refuse_input(12, "k_scale");
  node.refuse_input(13, "v_scale");
  node.refuse_input(16, "query_seqlens");
}

// How many of the first `count` tokens a sliding cache has dropped. When it is full, it drops at
// once as many as leave it the window.
Value evicted_count(const Node& node, Value count) {
  const int64_t window = node.integer("local_window_size", -1);
  const Dim capacity = node[3].dim(2);
  if (window < 1) fail("sliding_window_cache needs a local_window_size");
  if (node.has(10)) fail("the input attention_bias is not supported with sliding_window_cache");
  node.builder.require(window, Relation::kLessEqual, capacity,
                       "the cache is shorter than the window");
  const Value step = size(node.builder, max(capacity - window + 1, 1));
  return (relu(count - size(node.builder, capacity)) + step - 1) / step * step;
}

// `count` rows of a cache, from first[batch, 1] on. Those beyond its end repeat the last one.
Value rows_from(Value cache, Value first, const Dim& count) {
  Builder& builder = *cache.builder;
  const Value rows = minimum(first + iota(builder, count), size(builder, cache.dim(2) - 1));
  return gather(cache,
                {positions(builder, cache.dim(0), 0, 3), positions(builder, cache.dim(1), 1, 3),
                 unsqueeze(rows, {1})},
                0);
}

// Each sequence of the batch has its own length, and the cache may be longer than all of them.
Values group_query_attention(const Node& node) {
  refuse_other_caches(node);
  node.refuse_option("qk_output");
  if (node.has(3) != node.has(4)) fail("needs both past_key and past_value, or neither");
  Builder& builder = node.builder;
  Values qkv = grouped_query_heads(node);
  const Dim batch = qkv[0].dim(0), length = qkv[0].dim(2);
  Value ends = reshape(convert(node[5], abstract::int64), {batch, 1}) + 1;
  // A first prompt is padded on the right, and so may end before its length.
  const Value earlier = relu(ends - size(builder, length));
  Value places = earlier + iota(builder, length);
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

  // From here on, positions are rows of the cache. A sliding one has room added for this step.
  const bool slides = node.integer("sliding_window_cache", 0);
  const Dim total = slides ? node[3].dim(2) + length : as_sizes(reshape(node[6], {}))[0];
  Value evicted_now;
  if (slides) {
    const Value evicted = evicted_count(node, earlier);
    evicted_now = evicted_count(node, ends) - evicted;
    places = places - evicted;
    ends = ends - evicted;
  }
  const Value rows = finite_unless(unsqueeze(less(places, ends), {1, 3}), qkv[2]);
  const Value keys = written_cache(node.get(3), qkv[1], places, total);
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
  const Value y = merge_heads(heads.result());
  if (!slides) return {y, keys, values};
  return {y, rows_from(keys, evicted_now, node[3].dim(2)),
          rows_from(values, evicted_now, node[3].dim(2))};
}

constexpr Operator kGroupQueryAttentions[] = {
    {"com.microsoft.GroupQueryAttention", group_query_attention},
};

}  // namespace

Family group_query_operators() { return kGroupQueryAttentions; }

}  // namespace tenon::formats::onnx
