#include "compiler/ir/constant.h"

#include <cstring>
#include <string>

#include "compiler/ir/error.h"

namespace tenon::compiler {
namespace {

// Keeps the low bits that the dtype has, and extends its sign.
int64_t wrap(uint64_t value, abstract::DType dtype) {
  const int spare = 64 - dtype.bits;
  value <<= spare;
  return is_signed(dtype) ? static_cast<int64_t>(value) >> spare : value >> spare;
}

}  // namespace

Constant Constant::copy_of(abstract::DType dtype, Integers shape, const void* elements) {
  Constant constant{dtype, std::move(shape)};
  auto bytes = std::make_shared<std::string>(constant.size() * size_of(dtype), '\0');
  if (!bytes->empty()) std::memcpy(bytes->data(), elements, bytes->size());
  constant.data = std::shared_ptr<const void>(bytes, bytes->data());
  return constant;
}

Constant Constant::of_integers(abstract::DType dtype, Integers shape, const Integers& values) {
  std::string bytes;
  for (const int64_t value : values) {
    const int64_t stored = dtype == abstract::boolean ? value != 0 : wrap(value, dtype);
    bytes.append(reinterpret_cast<const char*>(&stored), size_of(dtype));
  }
  if (const int64_t size = Constant{dtype, shape}.size(); size != std::ssize(values)) {
    fail("a tensor of {} elements cannot be made of {} values", size, values.size());
  }
  return copy_of(dtype, std::move(shape), bytes.data());
}

int64_t Constant::size() const {
  uint64_t product = 1;  // Unsigned, since an empty tensor's other sizes may be huge.
  for (const int64_t extent : shape) product *= extent;
  return product;
}

std::string_view Constant::bytes() const {
  return {static_cast<const char*>(data.get()), size() * size_of(dtype)};
}

Integers Constant::integers() const {
  if (is_floating(dtype)) fail("expected integers, but found {}", name(dtype));
  Integers values(size());
  const size_t width = size_of(dtype);
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t stored = 0;
    std::memcpy(&stored, bytes().data() + i * width, width);
    values[i] = wrap(stored, dtype);
  }
  return values;
}

}  // namespace tenon::compiler
