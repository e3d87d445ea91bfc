#include "formats/tensors/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace tenon::formats {

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string quoted = "\"";
  for (const unsigned char letter : text.substr(0, kLongest)) {
    quoted += letter < ' ' ? fmt::format("\\x{:02x}", letter) : std::string(1, letter);
  }
  return quoted + (text.size() > kLongest ? "...\"" : "\"");
}

std::string tensor_called(std::string_view name) { return "tensor " + in_quotes(name); }

size_t checked_size(ffi::DType dtype, ffi::Extents shape) {
  if (shape.size() > kMaxRank)
    refuse("it has {} axes, and the limit is {}", shape.size(), kMaxRank);
  // Zeros are left out, so that no product of the extents can overflow later.
  int64_t bytes = size_of(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      refuse("{} is too large for any memory", ffi::describe(dtype, shape));
    }
  }
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : bytes / size_of(dtype);
}

ffi::Tensor tensor_over(const SharedBytes& data, ffi::DType dtype, ffi::Extents shape) {
  const std::string_view bytes = data.bytes;
  const ffi::Tensor tensor = ffi::Tensor::wrap(dtype, shape, bytes.data(), data.owner);
  // Pillow, for one, gives NumPy 255 for true, which is not a valid bool in C++.
  const auto is_invalid_bool = [](unsigned char byte) { return byte > 1; };
  if (dtype == ffi::boolean && std::any_of(bytes.begin(), bytes.end(), is_invalid_bool)) {
    const ffi::Tensor repaired = ffi::Tensor::empty(dtype, shape);
    std::copy(bytes.begin(), bytes.end(), static_cast<bool*>(repaired.data()));
    return repaired;
  }
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % size_of(dtype) == 0;
  return aligned ? tensor : ffi::Tensor::copy_of(tensor);
}

uint64_t read_little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string little_endian(uint64_t value, size_t width) {
  return {reinterpret_cast<const char*>(&value), width};
}

void check_names_are_distinct(std::span<const NamedTensor> tensors) {
  std::unordered_set<std::string_view> seen;
  for (const NamedTensor& named : tensors) {
    if (!seen.insert(named.name).second) refuse("{} occurs twice", tensor_called(named.name));
  }
}

}  // namespace tenon::formats
