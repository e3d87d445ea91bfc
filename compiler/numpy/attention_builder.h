// Attention with any mixture of masks. Queries, keys and values are
// [batch, heads, length, size], and scores are [batch, heads, queries, keys].
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler::numpy {

// From and to [batch, length, heads * size].
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

// The lowest finite value of a floating-point dtype that attention takes.
double lowest_finite(DType dtype);

// x with zeros for the infinities and NaNs that lie where `counts` is false. A weight of zero then
// takes those elements out of a product.
Value finite_unless(Value counts, Value x);

// One attention, with its masks added one by one. A hidden key has no effect on a row, whatever it
// holds, and nor has a value that is hidden from all rows. A row that sees no key gives zeros.
class AttentionBuilder {
 public:
  struct Settings {
    double scale = 0;         // 0 stands for one over the square root of the head size.
    double softcap = 0;       // If positive, the scores are tanh(score / softcap) * softcap.
    bool in_float64 = false;  // Else in float32, or in the operands' dtype if that is wider.
  };
  AttentionBuilder(Value query, Value key, Value value, const Settings& settings);

  const Dim& query_count() const { return query_.dim(2); }
  const Dim& key_count() const { return key_.dim(2); }

  // Each mask broadcasts to the scores. Where a bias is -infinity, it hides.
  void add_bias(Value term);
  void hide_unless(Value allowed);
  // Adds `penalty` where `allowed` is false. One that is meant to hide does, in each row that is
  // left with a key. It comes after the other masks.
  void penalise_unless(Value allowed, double penalty);
  // Each item of the batch has only this many keys: i64[batch].
  void limit_keys(Value lengths) { lengths_ = lengths; }
  // Each query sees the keys up to its own, the last query's being the last key.
  void make_causal() { causal_ = true; }
  // Each head has one more score, which takes its share and yields nothing.
  void add_sinks(Value sinks) { sinks_ = sinks; }

  // The result, from one composite operation if that can express it.
  Value result() const;

  // The stages on the way, in float32 or wider.
  Value scaled_scores() const;
  Value capped_scores() const;
  Value masked_scores() const;
  Value probabilities() const;
  Value mix(Value probabilities) const;

 private:
  void add_to_bias(Value term);
  Value causal_and_limited_keys() const;
  Value guarded_values() const;

  DType dtype_;  // Of the result.
  Value query_, key_, value_;
  double scale_ = 1;
  double softcap_ = 0;
  bool causal_ = false;
  // Any of these may be empty.
  Value bias_, visible_, lengths_, sinks_;
  Value unmasked_;  // As `visible_`, but also false where a penalty stands in for hiding.
};

}  // namespace tenon::compiler::numpy
