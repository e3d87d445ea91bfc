#include "runtime/host/value.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "compiler/ir/error.h"

namespace tenon::runtime {

RuntimeValue::RuntimeValue(compiler::DType dtype, std::span<const int64_t> shape)
    : extents_(shape.begin(), shape.end()) {
  extents_.resize(2 * shape.size());
  tensor.dtype = dtype;
  tensor.ndim = static_cast<int32_t>(shape.size());
  tensor.device = {kDLCPU, 0};
  point_at_extents();
  make_dense();
}

RuntimeValue& RuntimeValue::operator=(const RuntimeValue& other) {
  tensor = other.tensor;
  memory = other.memory;
  owner = other.owner;
  storage = other.storage;
  length = other.length;
  extents_.resize(other.extents_.size());
  // So few that a call of memmove costs more than the loop.
  for (size_t i = 0; i < extents_.size(); i += 2) {
    extents_[i] = other.extents_[i];
    extents_[i + 1] = other.extents_[i + 1];
  }
  point_at_extents();
  items = other.items;  // Last, since `other` may be one of the items.
  return *this;
}

void RuntimeValue::point_at_extents() {
  // Plugins are promised strides, so a scalar needs an address too.
  static int64_t none = 0;
  tensor.shape = extents_.empty() ? &none : extents_.data();
  tensor.strides = tensor.shape + tensor.ndim;
}

size_t RuntimeValue::bytes() const {
  const int64_t size = tenon_tensor_size(&tensor);
  if (size < 0) compiler::fail("a tensor of {} is too large", str());
  return size * size_of(dtype());
}

std::string RuntimeValue::str() const {
  if (items) return "a list";
  return std::string(name(dtype())) +
         abstract::str(compiler::Shape(shape().begin(), shape().end()));
}

bool RuntimeValue::is_dense() const {
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return bytes() == 0;
  }
  return true;
}

void RuntimeValue::narrow(int axis, int64_t start, int64_t count) {
  tensor.byte_offset += start * tensor.strides[axis] * size_of(dtype());
  tensor.shape[axis] = count;
}

void RuntimeValue::make_dense() {
  uint64_t stride = 1;  // Unsigned, since `bytes` is what refuses an overflow.
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    tensor.strides[axis] = static_cast<int64_t>(stride);
    stride *= tensor.shape[axis];
  }
}

void RuntimeValue::place(void* data, uint64_t offset, const Backend* home) {
  tensor.data = data;
  tensor.byte_offset = offset;
  tensor.device = home ? home->device() : DLDevice{kDLCPU, 0};
  memory = home;
}

void RuntimeValue::allocate(Pool& pool, Queue& queue) {
  owner.reset();
  owner = pool.take(bytes(), queue);
  place(owner.get(), 0, queue.memory());
}

void RuntimeValue::alias(const RuntimeValue& other) {
  place(other.tensor.data, other.tensor.byte_offset, other.memory);
  owner = other.owner;
}

RuntimeValue aligned_view(const compiler::Constant& constant) {
  RuntimeValue value(constant.dtype, constant.shape);
  void* data = const_cast<void*>(constant.data.get());
  if (reinterpret_cast<uintptr_t>(data) % size_of(constant.dtype) != 0) {
    value.owner = Queue().make_buffer(value.bytes());
    data = std::memcpy(value.owner.get(), data, value.bytes());
    drop_pages(constant);
  }
  value.place(data, 0, nullptr);
  return value;
}

void drop_pages(const compiler::Constant& constant) {
  if (!constant.mapped) return;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto begin = reinterpret_cast<uintptr_t>(constant.data.get());
  const uintptr_t first = (begin + page - 1) / page * page;
  const uintptr_t last = (begin + constant.bytes().size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

void for_each_rows(const RuntimeValue& a, const RuntimeValue& b, const RowVisitor& visit) {
  if (a.bytes() == 0) return;
  const std::span<const int64_t> shape = a.shape(), left = a.strides(), right = b.strides();
  const auto width = static_cast<int64_t>(size_of(a.dtype()));
  int outer = a.tensor.ndim;
  // Takes trailing axes for as long as they continue one even spacing on both sides.
  const auto merge = [&](int64_t left_step, int64_t right_step) {
    int64_t count = 1;
    for (; outer > 0; count *= shape[--outer]) {
      const int axis = outer - 1;
      if (shape[axis] != 1 &&
          (left[axis] != count * left_step || right[axis] != count * right_step))
        break;
    }
    return count;
  };
  const int64_t run = merge(1, 1);
  int64_t left_pitch = run, right_pitch = run;
  // Rows may not overlap, which those of a transposed tensor would.
  if (outer > 0 && std::min(left[outer - 1], right[outer - 1]) >= run) {
    left_pitch = left[outer - 1];
    right_pitch = right[outer - 1];
  }
  const int64_t rows = merge(left_pitch, right_pitch);
  for (int64_t block = 0, blocks = a.bytes() / (width * run * rows); block < blocks; ++block) {
    effects::Rows first{a.tensor.data, a.tensor.byte_offset, left_pitch * width};
    effects::Rows second{b.tensor.data, b.tensor.byte_offset, right_pitch * width};
    for (int64_t axis = outer - 1, rest = block; axis >= 0; rest /= shape[axis--]) {
      first.offset += rest % shape[axis] * left[axis] * width;
      second.offset += rest % shape[axis] * right[axis] * width;
    }
    visit(first, second, run * width, rows);
  }
}

}  // namespace tenon::runtime
