// The composites that reverse mode makes. Each stands beside the operation that it belongs to.
#pragma once

#include "compiler/ir/operation.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/ops.h"

namespace tenon::compiler {

extern const Operation kConvWeightGradient, kMaxPoolGradient, kNormGradient, kAttentionGradient;

Value conv_weight_gradient(Value x, Value cotangent, const Shape& extent, const Window& window,
                           int64_t groups);
Value max_pool_gradient(Value x, Value cotangent, const Integers& extent, const Window& window);
Value norm_gradient(Value x, Value scale, Value cotangent, double epsilon, bool centred);
// The cotangents of the query, the key and the value.
Values attention_gradient(Value query, Value key, Value value, Value cotangent,
                          const AttentionOptions& options);

}  // namespace tenon::compiler
