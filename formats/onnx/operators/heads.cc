#include "formats/onnx/operators/heads.h"

namespace tenon::formats::onnx {
namespace {

// Each key or value head once for each query head that uses it.
Value repeated_heads(Value x, const Dim& heads) {
  const Shape copies{x.dim(0), x.dim(1), floor_div(heads, x.dim(1)), x.dim(2), x.dim(3)};
  return reshape(broadcast(unsqueeze(x, {2}), copies), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

Value visible_keys(Value query, Value key, const Dim& past) {
  Builder& builder = *query.builder;
  return less_equal(iota(builder, key.dim(2)),
                    positions(builder, query.dim(2), 0, 2) + size(builder, past));
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  require_rank(x, 3, "a tensor of packed heads");
  if (heads < 1) fail("the number of heads must be positive, not {}", heads);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}),
                   {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved) {
  require_rank(x, 4, "the input");
  require_rank(cosines, 3, "the cosines of the positions");
  const Dim& pairs = cosines.dim(2);
  const Dim step = interleaved ? 2 : 1;
  const Value c = unsqueeze(widened(cosines), {1}), s = unsqueeze(widened(sines), {1});
  const Value a = slice_axis(widened(x), 3, 0, pairs, step);
  const Value b = slice_axis(widened(x), 3, interleaved ? 1 : pairs, pairs, step);
  Values parts{a * c - b * s, a * s + b * c};
  if (interleaved) {
    const Value woven = concat({unsqueeze(parts[0], {4}), unsqueeze(parts[1], {4})}, 4);
    parts = {reshape(woven, {x.dim(0), x.dim(1), x.dim(2), 2 * pairs})};
  }
  parts.push_back(slice_axis(widened(x), 3, 2 * pairs, x.dim(3) - 2 * pairs));
  return convert(concat(parts, 3), x.dtype());
}

Attention::Attention(const Node& node, Value queries, Value keys, Value values)
    : query(queries),
      key(keys),
      value(convert(values, queries.dtype())),
      scale(node.real("scale", 0)),
      softcap(node.real("softcap", 0)) {
  for (const Value& each : {query, key, value}) require_rank(each, 4, "a query, key or value");
  if (scale != 0) return;
  if (const std::optional<int64_t> width = query.dim(3).constant()) {
    scale = 1 / std::sqrt(*width);
  } else {
    query = query / sqrt(size(node.builder, query.dim(3), query.dtype()));
    scale = 1;
  }
}

void Attention::add_bias(Value term) {
  term = convert(term, query.dtype());
  bias = bias ? bias + term : term;
}

void Attention::restrict_to(Value allowed, double penalty) {
  add_bias(select(allowed, scalar_like(query, 0), scalar_like(query, penalty)));
}

void Attention::make_causal(const Dim& past) {
  causal = proves_equal(past + query.dim(2), key.dim(2));
  if (!causal) restrict_to(visible_keys(query, key, past));
}

Value Attention::result() const {
  if (softcap > 0) return mix(softmax(biased_scores(), 3));
  return attention(query, key, value, bias, scale, causal);
}

Value Attention::scaled_scores() const {
  const Value keys = repeated_heads(widened(key), query.dim(1));
  return matmul(widened(query), transpose(keys, {0, 1, 3, 2})) * scale;
}

Value Attention::capped_scores() const {
  return softcap > 0 ? tanh(scaled_scores() / softcap) * softcap : scaled_scores();
}

Value Attention::biased_scores() const {
  const Value scores = bias ? capped_scores() + widened(bias) : capped_scores();
  if (!causal) return scores;
  return select(visible_keys(query, key, key.dim(2) - query.dim(2)), scores,
                scalar_like(scores, -INFINITY));
}

Value Attention::mix(Value probabilities) const {
  const Value values = repeated_heads(widened(value), query.dim(1));
  return convert(matmul(convert(probabilities, values.dtype()), values), query.dtype());
}

}  // namespace tenon::formats::onnx
