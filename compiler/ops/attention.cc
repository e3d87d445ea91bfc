// Scaled dot-product attention.
#include "compiler/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "compiler/ops/gradients.h"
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
  const size_t first = &call.op == &kAttentionGradient ? 4 : 3;
  const auto mask = [&](size_t i) {
    return first + i < call.operands.size() ? call[first + i] : Value();
  };
  const bool has_guard = &call.op != &kAttention;
  return {.scale = call.attributes.real("scale"),
          .causal = call.attributes.integer("causal") != 0,
          .bias = mask(0),
          .visible = mask(1),
          .lengths = mask(2),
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

// The stages of the formula, in at least float32.
struct AttentionStages {
  explicit AttentionStages(const Application& call)
      : options(options_of(call)),
        query(widened(call[0])),
        key(widened(call[1])),
        value(widened(call[2])) {
    Builder& builder = call.builder;
    const Dim &rows = query.dim(2), &columns = key.dim(2);
    const Value column = iota(builder, columns);

    Value length = size(builder, columns);
    if (options.lengths) {
      length = unsqueeze(minimum(maximum(options.lengths, size(builder, 0)), length), {1, 2, 3});
      exists = less(unsqueeze(column, {1}), length);
      key = masked(exists, key);
      value = masked(exists, value);
    }

    Value scores = scaled_product(query, key, options.scale);
    if (options.visible) scores = masked(options.visible, scores);
    if (options.bias) scores = scores + widened(options.bias);
    if (options.causal)
      length = unsqueeze(iota(builder, rows), {1}) + size(builder, 1 - rows) + length;
    if (options.causal || options.lengths) {
      is_seen = less(column, length);
      scores = select(is_seen, scores, scalar_like(scores, -INFINITY));
    }
    weights = guarded_softmax(scores);
  }

  Value guarded_softmax(Value scores) const {
    if (options.guard == Guard::kNone) return softmax(scores, 3);
    const Value zero = scalar_like(scores, 0), most = reduce_max(scores, {3});
    const Value is_void = options.guard == Guard::kEmpty
                              ? equal(most, scalar_like(scores, -INFINITY))
                              : ~less(abs(most), scalar_like(scores, INFINITY));
    // The inner select keeps NaN out of the derivative.
    return select(is_void, zero, softmax(select(is_void, zero, scores), 3));
  }

  AttentionOptions options;
  Value query, key, value, weights;
  Value exists, is_seen;  // Of the keys and of the scores. Empty where all do or are.
};

Value decompose_attention(const Application& call) {
  const AttentionStages stages(call);
  const Value mixed = matmul(grouped(stages.weights, stages.key.dim(1)), stages.value);
  const Shape shape{call[0].dim(0), call[0].dim(1), call[0].dim(2), call[2].dim(3)};
  return convert(reshape(mixed, shape), call[0].dtype());
}

Types infer_attention_gradient(const Application& call) {
  const Types result = infer_attention(call);
  common_dtype(std::span(call.operands).first(4), Takes::kFloats);
  require_cotangent(call, call[3], result[0].as<Tensor>().shape());
  return {call[0].type(), call[1].type(), call[2].type()};
}

Values decompose_attention_gradient(const Application& call) {
  const AttentionStages stages(call);
  const Dim& groups = stages.key.dim(1);
  const auto swapped = [](Value x) { return transpose(x, {0, 1, 3, 2}); };
  const Value weights = stages.weights, cotangent = grouped(widened(call[3]), groups);
  const Value of_weights = reshape(matmul(cotangent, swapped(stages.value)), weights.shape());
  Value of_scores = (of_weights - reduce_sum(of_weights * weights, {3})) * weights;
  if (stages.is_seen) of_scores = masked(stages.is_seen, of_scores);
  of_scores = grouped(masked(stages.options.visible, of_scores) * stages.options.scale, groups);

  Values parts{matmul(of_scores, stages.key),
               matmul(swapped(of_scores), grouped(stages.query, groups)),
               matmul(swapped(grouped(weights, groups)), cotangent)};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0 && stages.exists) parts[i] = masked(stages.exists, parts[i]);
    parts[i] = convert(reshape(parts[i], call[i].shape()), call[i].dtype());
  }
  return parts;
}

// A bias has a cotangent for each score, so nothing would be saved.
Values pull_back_attention(const Pullback& p) {
  if (p.operands.size() > 3 && p.wanted[3]) return {};
  Values parts = attention_gradient(p[0], p[1], p[2], p.cotangent, options_of(p));
  parts.resize(p.operands.size());
  return parts;
}

Value batch_attention(const Batching& b) { return with_merged_batches(b)[0]; }

Value with_four_axes(Value x) { return x.rank() < 4 ? unsqueeze(x, range(4 - x.rank())) : x; }

// Applies an operation that takes every mask after these operands.
Values apply_with_masks(const Operation& op, Values operands, const AttentionOptions& options) {
  Builder& builder = *operands[0].builder;
  operands.push_back(with_four_axes(options.bias ? options.bias : scalar_like(operands[0], 0)));
  operands.push_back(
      with_four_axes(options.visible ? options.visible : scalar(builder, 1, abstract::boolean)));
  if (options.lengths) operands.push_back(options.lengths);
  return builder.apply_all(op, operands,
                           {{"scale", options.scale},
                            {"causal", Dim(options.causal)},
                            {"guard", std::string(kGuardNames[int(options.guard)])}});
}

}  // namespace

constinit const Operation kAttention{
    .word = word("attention"),
    .infer = infer_attention,
    .decompose = decompose_attention,
    .pullback = pull_back_attention,
    .batch = batch_attention,
};

constinit const Operation kMaskedAttention{
    .word = word("masked_attention"),
    .infer = infer_attention,
    .decompose = decompose_attention,
    .pullback = pull_back_attention,
    .batch = batch_attention,
};

constinit const Operation kAttentionGradient{
    .word = word("attention_gradient"),
    .infer = infer_attention_gradient,
    .decompose = decompose_attention_gradient,
    .batch_several = with_merged_batches,
};

void AttentionOptions::hide(Value allowed, Value fill) {
  bias = select(allowed, bias ? bias : scalar_like(fill, 0), fill);
  visible = visible ? visible & allowed : allowed;
}

Value attention(Value query, Value key, Value value, const AttentionOptions& options) {
  Values operands{query, key, value};
  if (options.visible || options.lengths || options.guard != Guard::kNone)
    return apply_with_masks(kMaskedAttention, operands, options)[0];
  if (options.bias) operands.push_back(with_four_axes(options.bias));
  return query.builder->apply(kAttention, operands,
                              {{"scale", options.scale}, {"causal", Dim(options.causal)}});
}

Values attention_gradient(Value query, Value key, Value value, Value cotangent,
                          const AttentionOptions& options) {
  return apply_with_masks(kAttentionGradient, {query, key, value, cotangent}, options);
}

Value attention(Value query, Value key, Value value, Value mask, double scale, bool causal) {
  return attention(query, key, value, {.scale = scale, .causal = causal, .bias = mask});
}

}  // namespace tenon::compiler
