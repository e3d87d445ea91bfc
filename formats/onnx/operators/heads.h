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

}  // namespace tenon::formats::onnx
