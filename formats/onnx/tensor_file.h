// Reads the `.pb` files in which ONNX's tools save inputs and outputs.
#pragma once

#include <string>
#include <string_view>

#include "tenon/ffi/tensor.h"

namespace tenon::formats {

struct OnnxTensor {
  std::string name;  // May be empty.
  ffi::Tensor tensor;
};

// Copies the TensorProto in `bytes`. Throws a compiler::Error if it is malformed.
OnnxTensor read_onnx_tensor(std::string_view bytes);

}  // namespace tenon::formats
