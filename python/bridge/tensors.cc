// Tensors to and from Python without a copy, by the buffer protocol and by DLPack.
#include <cstring>
#include <vector>

#include "python/bridge/bridge.h"

namespace tenon::python {
namespace {

constexpr char kVersioned[] = "dltensor_versioned", kPlain[] = "dltensor";

std::optional<DLDataTypeCode> code_of(const char* format) {
  if (!format) return kDLUInt;
  if (*format && std::strchr("@=<", *format)) ++format;
  if (!*format || format[1]) return std::nullopt;
  if (std::strchr("efd", *format)) return kDLFloat;
  if (std::strchr("bhilqn", *format)) return kDLInt;
  if (std::strchr("BHILQN", *format)) return kDLUInt;
  return *format == '?' ? std::optional(kDLBool) : std::nullopt;
}

void release_buffer(void* pointer) {
  const std::unique_ptr<Py_buffer> buffer(static_cast<Py_buffer*>(pointer));
  if (!Py_IsInitialized()) return;
  const HoldingLock lock;
  PyBuffer_Release(buffer.get());
}

template <class Managed>
void call_deleter(void* pointer) {
  auto* managed = static_cast<Managed*>(pointer);
  if (managed->deleter) managed->deleter(managed);
}

// A consumer renames the capsule, and then owns what is in it.
template <class Managed, const char* name>
void destroy_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, name)) call_deleter<Managed>(PyCapsule_GetPointer(capsule, name));
}

// A capsule from before DLPack 1.0 has no flag to say whether such elements are packed.
void require_whole_bytes(ffi::DType dtype) {
  if (dtype.bits % 8 == 0) return;
  throw ffi::Error("BufferError",
                   dtype.name() +
                       " elements cannot pass in an unversioned DLPack capsule, which "
                       "does not say whether they are packed; use numpy.asarray");
}

}  // namespace

ffi::Tensor tensor_of_buffer(PyObject* object) {
  if (!PyObject_CheckBuffer(object)) return {};
  auto made = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(object, made.get(), PyBUF_RECORDS_RO) != 0)
    return PyErr_Clear(), ffi::Tensor();
  std::unique_ptr<Py_buffer, void (*)(void*)> buffer(made.release(), release_buffer);
  const std::optional<DLDataTypeCode> code = code_of(buffer->format);
  if (!code || (buffer->ndim > 0 && !buffer->strides)) return {};
  int64_t strides[PyBUF_MAX_NDIM];
  for (int axis = 0; axis < buffer->ndim; ++axis) {
    if (buffer->strides[axis] % buffer->itemsize != 0) return {};
    strides[axis] = buffer->strides[axis] / buffer->itemsize;
  }
  const DLTensor layout{buffer->buf,   ffi::cpu,
                        buffer->ndim,  ffi::DType(*code, 8 * buffer->itemsize),
                        buffer->shape, strides};
  const uint64_t flags = buffer->readonly ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  const ffi::Tensor tensor = ffi::Tensor::wrap(layout, buffer.release(), release_buffer);
  tensor.handle()->flags = flags;
  return tensor;
}

ffi::Tensor tensor_of_capsule(PyObject* capsule) {
  const bool is_versioned = PyCapsule_IsValid(capsule, kVersioned);
  void* const managed = PyCapsule_GetPointer(capsule, is_versioned ? kVersioned : kPlain);
  if (!managed) throw Pending();
  PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
  if (is_versioned)
    return ffi::Tensor::from_dlpack(static_cast<DLManagedTensorVersioned*>(managed));
  const ffi::Tensor tensor = ffi::Tensor::wrap(static_cast<DLManagedTensor*>(managed)->dl_tensor,
                                               managed, call_deleter<DLManagedTensor>);
  require_whole_bytes(tensor.dtype());
  return tensor;
}

Owned capsule_of(const ffi::Tensor& tensor, bool is_versioned, bool is_shared) {
  if (is_versioned) {
    DLManagedTensorVersioned* const managed = tensor.to_dlpack();
    if (is_shared) managed->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
    return checked(
        PyCapsule_New(managed, kVersioned, destroy_unused<DLManagedTensorVersioned, kVersioned>));
  }
  require_whole_bytes(tensor.dtype());
  const auto deleter = [](DLManagedTensor* self) {
    delete static_cast<ffi::Tensor*>(self->manager_ctx);
    delete self;
  };
  auto* managed = new DLManagedTensor{tensor.dl_tensor(), new ffi::Tensor(tensor), deleter};
  return checked(PyCapsule_New(managed, kPlain, destroy_unused<DLManagedTensor, kPlain>));
}

}  // namespace tenon::python
