#include "formats/onnx/weights.h"

#include <algorithm>

namespace tenon::formats::onnx {
namespace {

using namespace abstract;  // NOLINT(google-build-using-namespace): the names of the dtypes.
using compiler::Constant;
using compiler::fail;
using compiler::Integers;

constexpr int64_t kMostElements = int64_t{1} << 48;
constexpr int64_t kMostSparseBytes = int64_t{1} << 31;  // Of a whole model, once they are dense.

int64_t checked_count(const Integers& shape, int64_t limit) {
  int64_t nonzero_product = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > limit / nonzero_product) {
      fail("the shape {} is negative or too large", str(compiler::as_dims(shape)));
    }
    nonzero_product *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) ? 0 : nonzero_product;
}

OnnxBytes owning(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

Constant constant_over(const OnnxBytes& data, DType dtype, const Integers& shape) {
  return {dtype, shape, {data.owner, data.bytes.data()}, data.mapped};
}

// ONNX packs elements narrower than a byte, lowest first; Tenon keeps one to a byte.
OnnxBytes unpacked(std::string_view packed, DType dtype, int64_t count) {
  std::string bytes(count, '\0');
  const int spare = 8 - dtype.bits;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bit = i * dtype.bits;
    const auto top =
        static_cast<uint8_t>(static_cast<uint8_t>(packed[bit / 8]) >> bit % 8 << spare);
    bytes[i] =
        static_cast<char>(dtype.code == kDLInt ? static_cast<int8_t>(top) >> spare : top >> spare);
  }
  return owning(std::move(bytes));
}

OnnxBytes zeros_and_ones(std::string bytes) {
  for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  return owning(std::move(bytes));
}

}  // namespace

DType dtype_of(int64_t data_type) {
  // clang-format off
  switch (data_type) {
    case 0: fail("no element type is given");
    case 1: return float32;
    case 2: return uint8;
    case 3: return int8;
    case 4: return uint16;
    case 5: return int16;
    case 6: return int32;
    case 7: return int64;
    case 8: fail("tensors of strings are not supported");
    case 9: return boolean;
    case 10: return float16;
    case 11: return float64;
    case 12: return uint32;
    case 13: return uint64;
    case 14: case 15: fail("tensors of complex numbers are not supported");
    case 16: return bfloat16;
    case 17: return float8_e4m3fn;
    case 18: return float8_e4m3fnuz;
    case 19: return float8_e5m2;
    case 20: return float8_e5m2fnuz;
    case 21: return uint4;
    case 22: return int4;
    case 23: return float4_e2m1fn;
    case 24: return float8_e8m0fnu;
    case 25: return uint2;
    case 26: return int2;
    case 27: case 28: fail("tensors of 6-bit floats are not supported");
    default: fail("the element type {} is unknown", data_type);
  }
  // clang-format on
}

OnnxBytes Weights::stored_bytes(const TensorProto& tensor, DType dtype, size_t size) {
  if (tensor.is_external && size > 0) return files_.read(tensor, size);
  if (tensor.fixed_data.size() == 1 && tensor.varint_data.empty()) {
    return {tensor.fixed_data[0], model_.owner, model_.mapped};
  }
  std::string bytes;
  for (const std::string_view piece : tensor.fixed_data) bytes += piece;
  for (const int64_t& bits : tensor.varint_data) {
    bytes.append(reinterpret_cast<const char*>(&bits), size_of(dtype));
  }
  return owning(std::move(bytes));
}

Constant Weights::read(const TensorProto& tensor) {
  const DType dtype = dtype_of(tensor.data_type);
  const int64_t count = checked_count(tensor.dims, kMostElements);
  const size_t size = (count * dtype.bits + 7) / 8;
  OnnxBytes data = stored_bytes(tensor, dtype, size);
  if (data.bytes.size() != size) {
    fail("{}{} needs {} bytes of data, but has {}", name(dtype),
         str(compiler::as_dims(tensor.dims)), size, data.bytes.size());
  }
  if (dtype.bits < 8) data = unpacked(data.bytes, dtype, count);
  if (dtype == boolean && std::ranges::any_of(data.bytes, [](uint8_t byte) { return byte > 1; })) {
    data = zeros_and_ones(std::string(data.bytes));
  }
  return constant_over(data, dtype, tensor.dims);
}

Constant Weights::read(const SparseTensorProto& tensor) {
  const Constant values = read(tensor.values), indices = read(tensor.indices);
  const int64_t count = checked_count(tensor.dims, kMostElements);
  // Each element has either one row-major position or one coordinate for each axis.
  const Integers extents = indices.shape.size() == 1 ? Integers{count} : tensor.dims;
  const Integers coordinates = indices.integers();
  if (coordinates.size() != values.size() * extents.size()) {
    fail("{} values cannot have {} indices", values.size(), coordinates.size());
  }
  const size_t width = size_of(values.dtype);
  if ((sparse_bytes_ += count * width) > kMostSparseBytes) {
    fail("as dense ones, the sparse tensors would exceed the limit of {} bytes", kMostSparseBytes);
  }
  std::string dense(count * width, '\0');
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*coordinate < 0 || *coordinate >= extent)
        fail("the index {} is out of range", *coordinate);
      position = position * extent + *coordinate++;
    }
    values.bytes().copy(&dense[position * width], width, i * width);
  }
  return constant_over(owning(std::move(dense)), values.dtype, tensor.dims);
}

}  // namespace tenon::formats::onnx
