// Scaled dot-product attention.
#include "compiler/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

constexpr std::string_view kGuardNames[] = {"none", "empty", "nan"};

Guard guard_named(std::string_view name) {
  const auto found = std::ranges::find(kGuardNames, name);
  if (found == std::end(kGuardNames)) fail("the guard must be none, empty or nan, not {}", name);
  return Guard(found - kGuardNames);
}

AttentionOptions options_of(const Application& call) {
  const auto operand = [&](size_t i) { return i < call.operands.size() ? call[i] : Value(); };
  const bool has_guard = &call.op == &kMaskedAttention;
  return {.scale = call.attributes.real("scale"),
          .causal = call.attributes.integer("causal") != 0,
          .bias = operand(3),
          .visible = operand(4),
          .lengths = operand(5),
          .guard = has_guard ? guard_named(call.attributes.text("guard")) : Guard::kNone};
}

Types infer_attention(const Application& call) {
  const AttentionOptions options = options_of(call);
  const Value query = call[0], key = call[1], value = call[2];
  Values floats{query, key, value};
  if (options.bias) floats.push_back(options.bias);
  for (const Value& operand : floats) require_rank(operand, 4, "each operand");
  require_equal(call, query.dim(0), key.dim(0), "the query and the key differ in batch size");
  require_equal(call, query.dim(3), key.dim(3), "the query and the key differ in head size");
  for (const int axis : {0, 1, 2}) {
    require_equal(call, key.dim(axis), value.dim(axis), "the key and the value differ in shape");
  }
  require_equal(call, mod(query.dim(1), key.dim(1)), 0,
                "the key's heads do not divide the query's");

  const Shape scores{query.dim(0), query.dim(1), query.dim(2), key.dim(2)};
  if (options.bias) require_broadcasts(call.builder, options.bias.shape(), scores);
  if (options.visible) {
    require_rank(options.visible, 4, "the mask of visible keys");
    if (options.visible.dtype() != abstract::boolean) fail("the mask of visible keys must be bool");
    require_broadcasts(call.builder, options.visible.shape(), scores);
  }
  if (options.lengths) {
    require_rank(options.lengths, 1, "the lengths");
    if (options.lengths.dtype() != abstract::int64) fail("the lengths must be i64");
    require_equal(call, query.dim(0), options.lengths.dim(0), "each item needs one length");
  }
  return {Tensor(common_dtype(floats, Takes::kFloats),
                 {query.dim(0), query.dim(1), query.dim(2), value.dim(3)})};
}

// The heads that share a key, stacked as further rows.
Value grouped(Value x, const Dim& groups) {
  return reshape(x, {x.dim(0), groups, floor_div(x.dim(1), groups) * x.dim(2), x.dim(3)});
}

// A scale that shrinks comes first and one that grows last, so that the product overflows no
// sooner than in any other order.
Value scaled_product(Value query, Value key, double scale) {
  const bool shrinks = std::abs(scale) < 1;
  const Value rows = grouped(shrinks ? query * scale : query, key.dim(1));
  const Value product = reshape(matmul(rows, transpose(key, {0, 1, 3, 2})),
                                {query.dim(0), query.dim(1), query.dim(2), key.dim(2)});
  return shrinks ? product : product * scale;
}

Value guarded_softmax(Value scores, Guard guard) {
  if (guard == Guard::kNone) return softmax(scores, 3);
  const Value zero = scalar_like(scores, 0);
  const Value most = reduce_max(scores, {3});
  const Value is_void = guard == Guard::kEmpty ? equal(most, scalar_like(scores, -INFINITY))
                                               : ~less(abs(most), scalar_like(scores, INFINITY));
  // The inner select keeps NaN out of the derivative.
  return select(is_void, zero, softmax(select(is_void, zero, scores), 3));
}

Value decompose_attention(const Application& call) {
  Builder& builder = call.builder;
  const AttentionOptions options = options_of(call);
  const Value query = widened(call[0]);
  Value key = widened(call[1]), value = widened(call[2]);
  const Dim &rows = query.dim(2), &columns = key.dim(2);
  const Value zero = scalar_like(query, 0), column = iota(builder, columns);

  Value length = size(builder, columns);
  if (options.lengths) {
    length = unsqueeze(minimum(maximum(options.lengths, size(builder, 0)), length), {1, 2, 3});
    const Value exists = less(unsqueeze(column, {1}), length);
    key = select(exists, key, zero);
    value = select(exists, value, zero);
  }

  Value scores = scaled_product(query, key, options.scale);
  if (options.visible) scores = select(options.visible, scores, zero);
  if (options.bias) scores = scores + widened(options.bias);
  if (options.causal)
    length = unsqueeze(iota(builder, rows), {1}) + size(builder, 1 - rows) + length;
  if (options.causal || options.lengths) {
    scores = select(less(column, length), scores, scalar_like(scores, -INFINITY));
  }
  const Value mixed = matmul(grouped(guarded_softmax(scores, options.guard), key.dim(1)), value);
  return convert(reshape(mixed, {query.dim(0), query.dim(1), rows, value.dim(3)}), call[0].dtype());
}

Value batch_attention(const Batching& b) {
  const Dim batch = b.shape(0)[0];
  Values operands;
  for (size_t i = 0; i < b.operands.size(); ++i) {
    Shape shape = b.shape(i);
    shape[0] = batch;
    const Value whole = broadcast(b[i], prepended(b.size, shape));
    shape[0] *= b.size;
    operands.push_back(reshape(whole, shape));
  }
  const Value merged = b.apply(operands);
  return reshape(merged, {b.size, batch, merged.dim(1), merged.dim(2), merged.dim(3)});
}

}  // namespace

constinit const Operation kAttention{
    .word = word("attention"),
    .infer = infer_attention,
    .decompose = decompose_attention,
    .batch = batch_attention,
};

constinit const Operation kMaskedAttention{
    .word = word("masked_attention"),
    .infer = infer_attention,
    .decompose = decompose_attention,
    .batch = batch_attention,
};

void AttentionOptions::hide(Value allowed, Value fill) {
  bias = select(allowed, bias ? bias : scalar_like(fill, 0), fill);
  visible = visible ? visible & allowed : allowed;
}

Value attention(Value query, Value key, Value value, const AttentionOptions& options) {
  Builder& builder = *query.builder;
  const auto with_four_axes = [](Value x) {
    return x.rank() < 4 ? unsqueeze(x, range(4 - x.rank())) : x;
  };
  Values operands{query, key, value};
  Attributes attributes{{"scale", options.scale}, {"causal", Dim(options.causal)}};
  if (!options.visible && !options.lengths && options.guard == Guard::kNone) {
    if (options.bias) operands.push_back(with_four_axes(options.bias));
    return builder.apply(kAttention, operands, attributes);
  }
  operands.push_back(with_four_axes(options.bias ? options.bias : scalar_like(query, 0)));
  operands.push_back(
      with_four_axes(options.visible ? options.visible : scalar(builder, 1, abstract::boolean)));
  if (options.lengths) operands.push_back(options.lengths);
  attributes.push_back({"guard", std::string(kGuardNames[int(options.guard)])});
  return builder.apply(kMaskedAttention, operands, attributes);
}

Value attention(Value query, Value key, Value value, Value mask, double scale, bool causal) {
  return attention(query, key, value, {.scale = scale, .causal = causal, .bias = mask});
}

}  // namespace tenon::compiler
