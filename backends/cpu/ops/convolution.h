// Convolution as a product whose rows are the pixels of the result, with channels innermost. A
// result stays that way until something needs it otherwise, so a network is transposed only at its
// two ends.
#pragma once

#include "backends/cpu/ops/product.h"
#include "backends/cpu/ops/window.h"

namespace tenon::cpu {

// `filters` is [groups, taps, channels of a group, features of a group], of this dtype in the
// graph.
Weights convolution_weights(Lowering& lowering, const View& filters, DType dtype);

// x[batch, channels, ...] as [batch, ..., channels], with each group as the weights' format reads
// it.
View image_for(Lowering& lowering, const Weights& weights, const View& x, int64_t groups);

void add_convolution(Plan& plan, const Window& window, const Shape& filters,
                     const Product& product);

// What both kinds of convolution need of their weights.
const char* decline_filters(const plugins::Value& weights);

}  // namespace tenon::cpu
