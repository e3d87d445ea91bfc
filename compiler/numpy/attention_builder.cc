#include "compiler/numpy/attention_builder.h"

#include <cmath>
#include <limits>

#include "compiler/numpy/arithmetic.h"
#include "compiler/numpy/axes.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler::numpy {
namespace {

// A penalty this large is meant to hide.
constexpr double kHidingPenalty = -10000;

// Each key or value head once for each query head that uses it.
Value repeated_heads(Value x, const Dim& heads) {
  const Shape copies{x.dim(0), x.dim(1), floor_div(heads, x.dim(1)), x.dim(2), x.dim(3)};
  return reshape(broadcast(unsqueeze(x, {2}), copies), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

Value is_finite(Value x) { return less(abs(widened(x)), scalar_like(widened(x), INFINITY)); }

// An empty mask allows everything.
Value intersection(Value a, Value b) { return a && b ? a & b : a ? a : b; }

Value with_four_axes(Value mask) {
  if (mask.rank() > 4) fail("a mask must have at most 4 axes, but is {}", mask.tensor().str());
  return unsqueeze(mask, range(4 - mask.rank()));
}

// In float32, which backends reduce faster than bool.
Value any_along(Value mask, int64_t axis) {
  const Value count = reduce_sum(convert(mask, abstract::float32), {axis});
  return less(scalar_like(count, 0), count);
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

double lowest_finite(DType dtype) {
  if (dtype == abstract::float16) return -65504;
  if (dtype == abstract::bfloat16) return -0x1.fep127;
  if (dtype == abstract::float64) return std::numeric_limits<double>::lowest();
  return std::numeric_limits<float>::lowest();
}

Value finite_unless(Value counts, Value x) {
  return select(counts | is_finite(x), x, scalar_like(x, 0));
}

AttentionBuilder::AttentionBuilder(Value query, Value key, Value value, const Settings& settings)
    : dtype_(query.dtype()), scale_(settings.scale), softcap_(settings.softcap) {
  for (const Value& each : {query, key, value}) require_rank(each, 4, "a query, key or value");
  common_dtype(Values{query, key}, Takes::kFloats);
  const DType dtype = settings.in_float64 ? abstract::float64 : dtype_;
  query_ = convert(query, dtype);
  key_ = convert(
      with_shape(key, {query.dim(0), key.dim(1), key.dim(2), query.dim(3)}, "the key, by heads,"),
      dtype);
  value_ = convert(
      with_shape(value, with_size(key_.shape(), 3, value.dim(3)), "the value, by heads,"), dtype);
  if (scale_ != 0) return;
  if (const std::optional<int64_t> width = query.dim(3).constant()) {
    scale_ = 1 / std::sqrt(*width);
  } else {
    query_ = query_ / sqrt(size(*query.builder, query.dim(3), dtype));
    scale_ = 1;
  }
}

// Finite terms give a finite sum, so that two masks of the lowest float do not make -infinity.
void AttentionBuilder::add_to_bias(Value term) {
  const DType dtype = query_.dtype();
  if (!bias_ && term.dtype() == dtype) {
    bias_ = term;
    return;
  }
  const DType wide = widened(query_).dtype();
  const Value added = convert(term, wide), before = bias_ ? widened(bias_) : scalar_like(added, 0);
  const Value sum = before + added,
              bounded = clamp(sum, lowest_finite(dtype), -lowest_finite(dtype));
  bias_ = convert(select(is_finite(before) & is_finite(added), bounded, sum), dtype);
}

void AttentionBuilder::add_bias(Value term) {
  if (!is_floating(term.dtype())) term = convert(term, query_.dtype());
  add_to_bias(term);
  hide_unless(~equal(term, scalar_like(term, -INFINITY)));
}

void AttentionBuilder::hide_unless(Value allowed) {
  require_broadcasts(*allowed.builder, allowed.shape(), with_size(query_.shape(), 3, key_count()));
  visible_ = intersection(visible_, allowed);
  unmasked_ = intersection(unmasked_, allowed);
}

void AttentionBuilder::penalise_unless(Value allowed, double penalty) {
  if (penalty == -INFINITY) return hide_unless(allowed);
  const Value fill = scalar_like(query_, std::max(penalty, lowest_finite(query_.dtype())));
  add_to_bias(select(allowed, scalar_like(fill, 0), fill));
  if (penalty > kHidingPenalty) return;
  const Value left = intersection(intersection(allowed, visible_), causal_and_limited_keys());
  hide_unless(allowed | ~any_along(left, -1));
  unmasked_ = unmasked_ & allowed;
}

Value AttentionBuilder::causal_and_limited_keys() const {
  if (!causal_ && !lengths_) return {};
  Builder& builder = *query_.builder;
  Value end = lengths_ ? unsqueeze(lengths_, {1, 2, 3}) : size(builder, key_count());
  if (causal_)
    end = end + (positions(builder, query_count(), 0, 2) + size(builder, 1 - query_count()));
  return less(iota(builder, key_count()), end);
}

Value AttentionBuilder::guarded_values() const {
  if (!unmasked_) return value_;
  Value seen = any_along(with_four_axes(unmasked_), 2);
  if (seen.dim(1) != 1) {  // A value is seen if any head of its group sees it.
    const Dim &heads = query_.dim(1), &groups = key_.dim(1);
    seen = broadcast(seen, with_size(seen.shape(), 1, heads));
    seen =
        any_along(reshape(seen, {seen.dim(0), groups, floor_div(heads, groups), seen.dim(3)}), 2);
  }
  return finite_unless(transpose(seen, {0, 1, 3, 2}), value_);
}

Value AttentionBuilder::result() const {
  if (softcap_ > 0 || sinks_) return mix(probabilities());
  AttentionOptions options{.scale = scale_, .causal = causal_, .bias = bias_, .lengths = lengths_};
  if (visible_) options.hide(visible_, scalar_like(query_, -INFINITY));
  if (visible_ || lengths_) options.guard = Guard::kEmpty;
  return convert(attention(query_, key_, guarded_values(), options), dtype_);
}

Value AttentionBuilder::scaled_scores() const {
  const Value keys = repeated_heads(widened(key_), query_.dim(1));
  return matmul(widened(query_), transpose(keys, {0, 1, 3, 2})) * scale_;
}

Value AttentionBuilder::capped_scores() const {
  return softcap_ > 0 ? tanh(scaled_scores() / softcap_) * softcap_ : scaled_scores();
}

Value AttentionBuilder::masked_scores() const {
  Value scores = capped_scores();
  if (bias_) scores = scores + broadcast(widened(bias_), scores.shape());
  const Value shown = intersection(visible_, causal_and_limited_keys());
  return shown ? select(shown, scores, scalar_like(scores, -INFINITY)) : scores;
}

Value AttentionBuilder::probabilities() const {
  Value scores = masked_scores();
  if (sinks_) {
    const Value column = unsqueeze(convert(sinks_, scores.dtype()), {1, 2});
    scores = concat({scores, broadcast(column, with_size(scores.shape(), 3, 1))}, 3);
  }
  const Value zero = scalar_like(scores, 0);
  const Value is_empty = equal(reduce_max(scores, {3}), scalar_like(scores, -INFINITY));
  const Value weights = select(is_empty, zero, softmax(select(is_empty, zero, scores), 3));
  return slice_axis(weights, 3, 0, key_count());
}

Value AttentionBuilder::mix(Value probabilities) const {
  Value values = widened(guarded_values());
  if (lengths_) {
    const Value key = positions(*values.builder, key_count(), 0, 2);
    values = finite_unless(less(key, unsqueeze(lengths_, {1, 2, 3})), values);
  }
  values = repeated_heads(values, query_.dim(1));
  return convert(matmul(convert(probabilities, values.dtype()), values), dtype_);
}

}  // namespace tenon::compiler::numpy
