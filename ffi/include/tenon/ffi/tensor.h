// DLPack tensors: TensorView borrows one, and Tensor shares the ownership of one.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include "tenon/ffi/dtype.h"
#include "tenon/ffi/error.h"

namespace tenon::ffi {

inline constexpr DLDevice cpu{kDLCPU, 0};

// A parameter that borrows a shape or strides: from a braced list, a vector, an array or a span.
struct Extents : std::span<const int64_t> {
  Extents() = default;
  Extents(std::initializer_list<int64_t> list) : span(list.begin(), list.size()) {}
  template <class Range>
  requires std::is_convertible_v<const Range&, std::span<const int64_t>> Extents(const Range& range)
      : span(range) {}
};

// Such as "float32[2, 3]".
inline std::string describe(DType dtype, Extents shape) {
  std::string text = dtype.name() + "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

// The parameter type for a function that reads or writes a tensor only while it runs.
class TensorView {
 public:
  TensorView(const DLTensor& tensor) : tensor_(&tensor) {}

  const DLTensor& dl_tensor() const { return *tensor_; }
  DType dtype() const { return tensor_->dtype; }
  DLDevice device() const { return tensor_->device; }
  size_t rank() const { return static_cast<size_t>(tensor_->ndim); }
  std::span<const int64_t> shape() const { return {tensor_->shape, rank()}; }

  // In elements. Empty for a dense DLTensor that has none; a Tensor always has them.
  std::span<const int64_t> strides() const {
    return {tensor_->strides, tensor_->strides ? rank() : 0};
  }

  // The number of elements, and the bytes that they take when dense.
  int64_t size() const {
    int64_t product = 1;
    for (const int64_t extent : shape()) product *= extent;
    return product;
  }
  size_t bytes() const { return static_cast<size_t>(size()) * size_of(dtype()); }

  // The first element: the byte offset is already added.
  void* data() const { return static_cast<char*>(tensor_->data) + tensor_->byte_offset; }

  // Whether the elements lie in row-major order without gaps.
  bool is_dense() const {
    int64_t expected = 1;
    for (size_t axis = strides().size(); axis-- > 0;) {
      if (shape()[axis] != 1 && strides()[axis] != expected) return size() == 0;
      expected *= shape()[axis];
    }
    return true;
  }

  // Whether the CPU can address the elements.
  bool is_on_host() const {
    const DLDeviceType type = device().device_type;
    return type == kDLCPU || type == kDLCUDAHost || type == kDLCUDAManaged || type == kDLROCMHost;
  }

  // The elements. Throws unless they are of type T, dense and on the host.
  template <class T>
  std::span<T> values() const {
    if (dtype() != dtype_of<T>) refuse("TypeError", "cannot be read as " + dtype_of<T>.name());
    require_host();
    if (!is_dense()) refuse("ValueError", "is not dense; Tensor::copy_of makes a dense copy");
    return {static_cast<T*>(data()), static_cast<size_t>(size())};
  }

 protected:
  TensorView() = default;

  [[noreturn]] void refuse(const char* kind, const std::string& reason) const {
    throw Error(kind, "a tensor of " + describe(dtype(), shape()) + " " + reason);
  }

  void require_host() const {
    if (!is_on_host()) refuse("ValueError", "is on a device that the host cannot address");
  }

 private:
  friend class Tensor;

  const DLTensor* tensor_ = nullptr;
};

// Copies share their elements. Write to those only before sharing them, or while use_count() is 1.
class Tensor : public TensorView {
 public:
  static constexpr size_t kAlignment = 64;

  // Null: it can only be tested, assigned and destroyed.
  Tensor() = default;

  explicit Tensor(Handle<TenonTensor> handle) : handle_(std::move(handle)) {
    if (handle_) tensor_ = &handle_->tensor;
  }

  // Copies typed elements, as in Tensor({1.f, 2.f}, {2, 1}) or Tensor(vector, {batch, length}).
  template <class T>
  Tensor(std::initializer_list<T> elements, Extents shape) : Tensor(filled<T>(elements, shape)) {}
  template <class Range, class T = typename Range::value_type>
  Tensor(const Range& elements, Extents shape) : Tensor(filled<T>(elements, shape)) {}

  // Dense, aligned and on the CPU. The elements of empty() are not initialised.
  static Tensor empty(DType dtype, Extents shape);
  static Tensor zeros(DType dtype, Extents shape) {
    Tensor tensor = empty(dtype, shape);
    memset(tensor.data(), 0, tensor.bytes());
    return tensor;
  }

  // A dense copy of a tensor on the host, whatever its strides.
  static Tensor copy_of(TensorView source);

  // Shares memory that stays valid while `owner` lives. With no strides it is dense. A tensor over
  // const memory is marked read-only.
  static Tensor wrap(DType dtype, Extents shape, void* data, std::shared_ptr<const void> owner,
                     Extents strides = {}, DLDevice device = cpu) {
    if (!strides.empty() && strides.size() != shape.size()) {
      throw Error("ValueError", "a tensor needs one stride for each axis");
    }
    DLTensor layout = dense_layout(dtype, shape);
    layout.data = data;
    layout.device = device;
    if (!strides.empty()) layout.strides = const_cast<int64_t*>(strides.data());
    using Owner = std::shared_ptr<const void>;
    return wrap(layout, new Owner(std::move(owner)), detail::delete_as<Owner>);
  }
  static Tensor wrap(DType dtype, Extents shape, const void* data,
                     std::shared_ptr<const void> owner, Extents strides = {},
                     DLDevice device = cpu) {
    return wrap(dtype, shape, const_cast<void*>(data), std::move(owner), strides, device)
        .with_flags(DLPACK_FLAG_BITMASK_READ_ONLY);
  }

  // The same from a DLTensor. `release(owner)` runs exactly once, even if this throws.
  static Tensor wrap(const DLTensor& layout, void* owner, void (*release)(void*)) {
    const TenonValue made = detail::construct(tenon_tensor_new, &layout, owner, release);
    return Tensor(Handle<TenonTensor>::adopt(made.as.object));
  }

  // Exchange without a copy. from_dlpack takes over `managed`, even if it throws; the receiver of
  // to_dlpack calls the deleter.
  static Tensor from_dlpack(DLManagedTensorVersioned* managed);
  DLManagedTensorVersioned* to_dlpack() const;

  // The same dense elements, shared, under another shape.
  Tensor reshaped(Extents shape) const;

  explicit operator bool() const { return static_cast<bool>(handle_); }
  bool is_read_only() const { return handle_->flags & DLPACK_FLAG_BITMASK_READ_ONLY; }
  uint64_t use_count() const { return handle_.use_count(); }
  const Handle<TenonTensor>& handle() const { return handle_; }

 private:
  static DLTensor dense_layout(DType dtype, Extents shape) {
    const DLTensor layout{
        nullptr, cpu, static_cast<int32_t>(shape.size()), dtype, const_cast<int64_t*>(shape.data()),
        nullptr, 0};
    if (tenon_tensor_size(&layout) < 0) {
      TensorView(layout).refuse("ValueError", size_of(dtype) == 0
                                                  ? "has no element type"
                                                  : "has a size that is negative or too large");
    }
    return layout;
  }

  template <class T, class Range>
  static Tensor filled(const Range& elements, Extents shape) {
    const DLTensor layout = dense_layout(dtype_of<T>, shape);
    if (const TensorView view(layout); static_cast<size_t>(view.size()) != elements.size()) {
      view.refuse("ValueError", "cannot be made of " + std::to_string(elements.size()) + " values");
    }
    Tensor tensor = empty(dtype_of<T>, shape);
    std::uninitialized_copy(elements.begin(), elements.end(), static_cast<T*>(tensor.data()));
    return tensor;
  }

  // Only for a tensor that nobody else has seen yet.
  Tensor with_flags(uint64_t flags) && {
    handle_->flags = flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    return std::move(*this);
  }

  Handle<TenonTensor> handle_;
};

inline Tensor Tensor::empty(DType dtype, Extents shape) {
  DLTensor layout = dense_layout(dtype, shape);
  const size_t bytes = TensorView(layout).bytes();
  // Aligned by hand, because aligned_alloc bypasses the allocator's per-thread cache.
  size_t space = bytes + kAlignment;
  void* const block = space <= PTRDIFF_MAX ? malloc(space) : nullptr;
  if (!block) {
    TensorView(layout).refuse("MemoryError",
                              "needs " + std::to_string(bytes) + " bytes, which are not available");
  }
  layout.data = block;
  std::align(kAlignment, bytes, layout.data, space);
  return wrap(layout, block, free);
}

inline Tensor Tensor::copy_of(TensorView source) {
  source.require_host();
  Tensor copy = empty(source.dtype(), source.shape());
  if (copy.size() == 0) return copy;

  // The trailing axes that are already dense are copied as one run.
  const auto shape = source.shape(), strides = source.strides();
  size_t outer = strides.size();
  int64_t run = outer == 0 ? copy.size() : 1;
  while (outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1)) run *= shape[--outer];

  const auto width = static_cast<int64_t>(size_of(source.dtype()));
  for (int64_t index = 0, runs = copy.size() / run; index < runs; ++index) {
    int64_t offset = 0, rest = index;
    for (size_t axis = outer; axis-- > 0; rest /= shape[axis]) {
      offset += rest % shape[axis] * strides[axis];
    }
    memcpy(static_cast<char*>(copy.data()) + index * run * width,
           static_cast<const char*>(source.data()) + offset * width,
           static_cast<size_t>(run * width));
  }
  return copy;
}

inline Tensor Tensor::from_dlpack(DLManagedTensorVersioned* managed) {
  const auto release = [](void* pointer) {
    auto* tensor = static_cast<DLManagedTensorVersioned*>(pointer);
    if (tensor->deleter) tensor->deleter(tensor);
  };
  std::unique_ptr<void, void (*)(void*)> guard(managed, release);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    throw Error("ValueError", "a tensor has DLPack version " +
                                  std::to_string(managed->version.major) + ", but 1 is needed");
  }
  const uint64_t flags = managed->flags;
  if (const DType dtype = managed->dl_tensor.dtype;
      dtype.bits % 8 != 0 && !(flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED)) {
    throw Error("ValueError", dtype.name() + " elements must be stored one to a byte, not packed");
  }
  return wrap(managed->dl_tensor, guard.release(), release).with_flags(flags);
}

inline DLManagedTensorVersioned* Tensor::to_dlpack() const {
  const auto deleter = [](DLManagedTensorVersioned* self) {
    tenon_object_release(static_cast<TenonObject*>(self->manager_ctx));
    delete self;
  };
  const uint64_t padded = dtype().bits % 8 ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED : 0;
  auto* managed = new DLManagedTensorVersioned{{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                               handle_.object(),
                                               deleter,
                                               handle_->flags | padded,
                                               dl_tensor()};
  tenon_object_retain(handle_.object());
  return managed;
}

inline Tensor Tensor::reshaped(Extents new_shape) const {
  DLTensor layout = dense_layout(dtype(), new_shape);
  if (!is_dense() || TensorView(layout).size() != size()) {
    refuse("ValueError", "cannot be viewed as " + describe(dtype(), new_shape));
  }
  layout.data = dl_tensor().data;
  layout.byte_offset = dl_tensor().byte_offset;
  layout.device = device();
  tenon_object_retain(handle_.object());
  return wrap(layout, handle_.object(), tenon_detail_release_object).with_flags(handle_->flags);
}

}  // namespace tenon::ffi
