// Every operator that Tenon imports. Each family is one file of this folder.
#pragma once

#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

// Null if there is none. `name` is as in Operator.
const Operator* find_operator(std::string_view name);

Family activation_operators();
Family arithmetic_operators();
Family attention_operators();
Family block_format_operators();
Family box_operators();
Family cast_operators();
Family control_operators();
Family convolution_operators();
Family gather_operators();
Family generator_operators();
Family grid_operators();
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
Family resize_operators();
Family sequence_operators();
Family signal_operators();
Family slice_operators();
Family training_operators();

}  // namespace tenon::formats::onnx
