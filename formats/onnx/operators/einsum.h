#pragma once

#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

// NumPy's einsum, as matrix products from left to right.
Value einsum(std::string equation, const Values& operands);

}  // namespace tenon::formats::onnx
