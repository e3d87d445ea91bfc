// Every operator that Tenon imports. Each family is one file of this folder.
#pragma once

#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

// Null if there is none. `name` is as in Operator.
const Operator* find_operator(std::string_view name);

Family attention_operators();
Family convolution_operators();
Family microsoft_operators();
Family normalisation_operators();
Family pooling_operators();
Family quantisation_operators();
Family random_operators();
Family recurrent_operators();
Family resize_operators();
Family signal_operators();
Family training_operators();
Family vision_operators();

}  // namespace tenon::formats::onnx
