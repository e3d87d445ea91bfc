// Every operator that Tenon imports. Each family is one file of this folder.
#pragma once

#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

// Null if there is none. `name` is as in Operator.
const Operator* find_operator(std::string_view name);

// The first result of a standard operator, in its newest opset, on these inputs and with the
// node's attributes. For operators that are a standard one with something before or after it.
Value apply_standard(std::string_view name, const Node& node, Values inputs);

Family activation_operators();
Family arithmetic_operators();
Family attention_operators();
Family block_format_operators();
Family block_weight_operators();
Family box_operators();
Family cast_operators();
Family control_operators();
Family convolution_operators();
Family expert_operators();
Family gather_operators();
Family generator_operators();
Family grid_operators();
Family group_query_operators();
Family layout_operators();
Family linear_algebra_operators();
Family linear_attention_operators();
Family microsoft_attention_operators();
Family microsoft_operators();
Family ngram_operators();
Family normalisation_operators();
Family packing_operators();
Family pooling_operators();
Family quantisation_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family region_operators();
Family requantised_operators();
Family resize_operators();
Family sequence_operators();
Family signal_operators();
Family slice_operators();
Family training_operators();

}  // namespace tenon::formats::onnx
