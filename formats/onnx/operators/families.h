// Every operator that Tenon imports. Each family is one file of this folder.
#pragma once

#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

// Null if there is none. `name` is as in Operator.
const Operator* find_operator(std::string_view name);

}  // namespace tenon::formats::onnx
