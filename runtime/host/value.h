// Values while a program runs.
#pragma once

#include <functional>
#include <span>

#include "compiler/ir/attributes.h"
#include "runtime/host/memory.h"

namespace tenon::runtime {

class RefStorage;

// A tensor, a list or a ref. Copies share the elements.
class RuntimeValue {
 public:
  using Items = std::vector<RuntimeValue>;

  RuntimeValue() = default;
  // A dense tensor that has no memory yet.
  RuntimeValue(compiler::DType dtype, std::span<const int64_t> shape);
  explicit RuntimeValue(Items list)
      : length(list.size()), items(std::make_shared<Items>(std::move(list))) {}
  RuntimeValue(const RuntimeValue& other) { *this = other; }
  RuntimeValue& operator=(const RuntimeValue& other);

  compiler::DType dtype() const { return tensor.dtype; }
  std::span<int64_t> shape() const { return {tensor.shape, static_cast<size_t>(tensor.ndim)}; }
  std::span<int64_t> strides() const { return {tensor.strides, static_cast<size_t>(tensor.ndim)}; }
  // What the elements take when dense. Throws if that overflows.
  size_t bytes() const;
  std::span<const RuntimeValue> list() const { return {items->data(), length}; }
  // Only for host memory.
  char* address() const { return static_cast<char*>(tensor.data) + tensor.byte_offset; }
  // Such as `f32[2, 3]`.
  std::string str() const;

  bool is_dense() const;
  void make_dense();
  // Moves the start of an axis by `start` positions, and sets its length.
  void narrow(int axis, int64_t start, int64_t count);
  void place(void* data, uint64_t offset, const Backend* home);
  void allocate(Pool& pool, Queue& queue);
  // Points at the first element of `other`, and keeps this shape and these strides.
  void alias(const RuntimeValue& other);

  DLTensor tensor{};
  const Backend* memory = nullptr;  // Null for the host.
  Buffer owner;                     // Null for an input, a constant, or a part of the arena.
  // A list is the first `length` of `items`, so that a longer one can share them.
  size_t length = 0;
  std::shared_ptr<Items> items;
  std::shared_ptr<RefStorage> storage;

 private:
  void point_at_extents();

  compiler::Integers extents_;  // The shape, then the strides.
};

// A constant's elements where they lie or, if they are unaligned there, a copy.
RuntimeValue aligned_view(const compiler::Constant& constant);

// Gives a mapped constant's pages back to the system, which reads them again if need be.
void drop_pages(const compiler::Constant& constant);

// Visits two tensors of one shape, whose strides are not negative, as rows of contiguous bytes.
using RowVisitor =
    std::function<void(effects::Rows a, effects::Rows b, size_t row_bytes, size_t rows)>;
void for_each_rows(const RuntimeValue& a, const RuntimeValue& b, const RowVisitor& visit);

}  // namespace tenon::runtime
