// ONNX's tensors as the compiler's constants.
#pragma once

#include "formats/onnx/external_files.h"

namespace tenon::formats::onnx {

// Throws for strings, complex numbers and codes that TensorProto.DataType lacks.
abstract::DType dtype_of(int64_t data_type);

class Weights {
 public:
  Weights(OnnxBytes model, std::optional<std::string> path)
      : model_(std::move(model)), files_(std::move(path)) {}

  // The result points into the model or its weight file, unless the elements have to be decoded.
  compiler::Constant read(const TensorProto& tensor);
  compiler::Constant read(const SparseTensorProto& tensor);

 private:
  OnnxBytes stored_bytes(const TensorProto& tensor, abstract::DType dtype, size_t size);

  OnnxBytes model_;
  ExternalFiles files_;
  int64_t sparse_bytes_ = 0;
};

}  // namespace tenon::formats::onnx
