// The composites of networks that work on images; tenon/plugins/vocabulary.h says what each means.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

extern const Operation kResample, kGroupNorm, kSuppressBoxes;

Value resample(Value x, Value indices, Value weights, int64_t axis);
Value group_norm(Value x, Value scale, Value bias, int64_t groups, double epsilon);
Value suppress_boxes(Value boxes, Value scores, Value least_score, Value most_overlap,
                     const Dim& k);

}  // namespace tenon::compiler
