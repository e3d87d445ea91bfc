#pragma once

#include "compiler/ir/builder.h"

namespace tenon::formats::onnx {

// NumPy's einsum, as matrix products from left to right.
compiler::Value einsum(std::string equation, const compiler::Values& operands);

}  // namespace tenon::formats::onnx
