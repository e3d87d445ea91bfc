#include "formats/tensors/preview.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "formats/tensors/elements.h"

namespace tenon::formats {
namespace {

// A float32 widened to double would otherwise show 0.1 as 0.10000000149011612. Digits before the
// point are all kept, so that 448 is not shown as 450.
double shortest_equivalent(double value, const ElementCodec& codec) {
  if (!std::isfinite(value) || (std::abs(value) < 1e16 && value == std::trunc(value))) return value;
  for (int digits = 1; digits < std::numeric_limits<double>::max_digits10; ++digits) {
    const std::string text = fmt::format("{:.{}g}", value, digits);
    double candidate = 0;
    std::from_chars(text.data(), text.data() + text.size(), candidate);
    char element[sizeof(double)];
    if (codec.store(candidate, element) && codec.load(element) == Scalar(value)) return candidate;
  }
  return value;
}

std::string element_text(ffi::DType dtype, const char* element) {
  if (dtype.code == kDLComplex) {
    const ffi::DType part(kDLFloat, dtype.bits / 2);
    const std::string imaginary = element_text(part, element + size_of(part));
    return element_text(part, element) + (imaginary[0] == '-' ? "" : "+") + imaginary + "j";
  }
  const ElementCodec& codec = codec_for(dtype);
  const Scalar value = codec.load(element);
  const double* real = std::get_if<double>(&value);
  if (!real) return to_string(value);
  // Types of a byte or less have short exact values, which fewer digits would only blur.
  return to_string(dtype.bits <= 8 ? *real : shortest_equivalent(*real, codec));
}

const char* element_at(ffi::TensorView tensor, int64_t index) {
  int64_t offset = tensor.strides().empty() ? index : 0;
  for (size_t axis = tensor.strides().size(); axis-- > 0; index /= tensor.shape()[axis]) {
    offset += index % tensor.shape()[axis] * tensor.strides()[axis];
  }
  const auto width = static_cast<int64_t>(size_of(tensor.dtype()));
  return static_cast<const char*>(tensor.data()) + offset * width;
}

}  // namespace

std::string preview(ffi::TensorView tensor, int64_t limit) {
  if (!tensor.is_on_host()) return "(on a device)";
  if (tensor.rank() == 0) return element_text(tensor.dtype(), element_at(tensor, 0));
  std::string text = "[";
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (index > 0) text += ", ";
    if (index >= limit) return text + "...]";
    text += element_text(tensor.dtype(), element_at(tensor, index));
  }
  return text + "]";
}

}  // namespace tenon::formats
