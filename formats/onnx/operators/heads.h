// What the attention operators of ONNX and of ONNX Runtime share.
#pragma once

#include "compiler/numpy/attention_builder.h"
#include "compiler/numpy/rotary.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {

inline AttentionBuilder::Settings attention_settings(const Node& node) {
  return {.scale = node.real("scale", 0),
          .softcap = node.real("softcap", 0),
          .in_float64 = node.dtype("softmax_precision", abstract::float32) == abstract::float64};
}

// `places` is [batch or 1, length].
inline Value rotated_at(Value x, Value places, Value cosines, Value sines, bool interleaved) {
  return rotate_pairs(x, gather(cosines, {places}, 0), gather(sines, {places}, 0), interleaved);
}

// attention_bias has an entry for each query and key, but the batch and the heads may share them.
inline void add_attention_bias(AttentionBuilder& heads, Value bias) {
  require_rank(bias, 4, "attention_bias");
  const Shape shape{bias.dim(0), bias.dim(1), heads.query_count(), heads.key_count()};
  heads.add_bias(with_shape(bias, shape, "attention_bias"));
}

}  // namespace tenon::formats::onnx
