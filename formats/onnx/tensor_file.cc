#include "formats/onnx/tensor_file.h"

#include "formats/onnx/weights.h"

namespace tenon::formats {

OnnxTensor read_onnx_tensor(std::string_view bytes) {
  const onnx::TensorProto proto = onnx::parse_tensor(bytes);
  if (proto.data_type == 0)
    compiler::fail("the file is not an ONNX tensor: it has no element type");
  if (proto.is_external)
    compiler::fail("the tensor's data is in another file\n  save it with its data");
  const compiler::Constant constant = onnx::Weights({bytes}, std::nullopt).read(proto);
  ffi::Tensor tensor = ffi::Tensor::empty(DLDataType(constant.dtype), constant.shape);
  constant.bytes().copy(static_cast<char*>(tensor.data()), constant.bytes().size());
  return {std::string(proto.name), std::move(tensor)};
}

}  // namespace tenon::formats
