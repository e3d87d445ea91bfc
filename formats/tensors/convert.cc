#include "formats/tensors/convert.h"

#include <fmt/format.h>

#include "formats/tensors/elements.h"

namespace tenon::formats {
namespace {

bool is_integer(ffi::DType dtype) { return dtype.code == kDLInt || dtype.code == kDLUInt; }

std::string mismatch(const ffi::Tensor& tensor, ffi::DType wanted, std::string_view subject) {
  return fmt::format("{} must be {}, but is {}", subject, wanted.name(), tensor.dtype().name());
}

}  // namespace

ffi::Tensor convert(const ffi::Tensor& tensor, ffi::DType wanted, std::string_view subject) {
  const ffi::DType given = tensor.dtype();
  if (given == wanted) return tensor;
  if ((given == ffi::float64 && wanted == ffi::float32) ||
      (is_integer(given) && is_integer(wanted))) {
    return cast(tensor, wanted, subject);
  }
  throw ffi::Error("TypeError", mismatch(tensor, wanted, subject) + "; convert it first");
}

ffi::Tensor cast(const ffi::Tensor& tensor, ffi::DType wanted, std::string_view subject) {
  const ElementCodec& from = codec_for(tensor.dtype());
  const ElementCodec& to = codec_for(wanted);
  const ffi::Tensor source = dense(tensor);
  ffi::Tensor result = ffi::Tensor::empty(wanted, tensor.shape());
  const auto* input = static_cast<const char*>(source.data());
  auto* output = static_cast<char*>(result.data());
  for (int64_t index = 0, size = result.size(); index < size; ++index) {
    const Scalar value = from.load(input + index * size_of(from.dtype));
    if (to.store(value, output + index * size_of(wanted))) continue;
    throw ffi::Error("OverflowError",
                     fmt::format("{}, and its element {} is {}, which does not fit",
                                 mismatch(tensor, wanted, subject), index, to_string(value)));
  }
  return result;
}

ffi::Tensor dense(const ffi::Tensor& tensor) {
  return tensor.is_on_host() && tensor.is_dense() ? tensor : ffi::Tensor::copy_of(tensor);
}

}  // namespace tenon::formats
