// The parts from which the attention operators are built. Queries, keys and values are
// [batch, heads, length, size], and scores are [batch, heads, queries, keys].
#pragma once

#include <cmath>

#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {

// From and to [batch, length, heads * size].
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

// Rotates pairs among the first channels of each head. `cosines` and `sines` are
// [batch or 1, length, pairs].
Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved);

// Everything about one attention but its softmax's result.
struct Attention {
  // Takes the node's `scale` and `softcap`.
  Attention(const Node& node, Value queries, Value keys, Value values);

  void add_bias(Value term);
  // Adds `penalty` to the scores where `allowed` is false.
  void restrict_to(Value allowed, double penalty = -INFINITY);
  // Query i sees the keys up to i + past.
  void make_causal(const Dim& past);

  // The result, from the one composite operation if that can express it.
  Value result() const;

  // The stages on the way, in float32 or wider.
  Value scaled_scores() const;
  Value capped_scores() const;
  Value biased_scores() const;
  Value mix(Value probabilities) const;

  Value query, key, value, bias;
  double scale = 1;
  double softcap = 0;
  bool causal = false;  // With the last query lined up with the last key.
};

}  // namespace tenon::formats::onnx
