// Moves values to and from variables of their declared C types.
#pragma once

#include <memory>

#include "tenon/ffi/value.h"

namespace tenon::ffi::detail {

// Room for one call's arguments, which is on the stack unless they are unusually many.
template <class T>
class Scratch {
 public:
  explicit Scratch(size_t count) : heap_(count > std::size(stack_) ? new T[count] : nullptr) {}
  T* data() { return heap_ ? heap_.get() : stack_; }
  T& operator[](size_t index) { return data()[index]; }

 private:
  T stack_[32];
  std::unique_ptr<T[]> heap_;
};

// Whether the type is a C type that owns nothing.
inline bool is_plain(const Type& type) {
  return !type.optional && type.tag >= TENON_BOOL && type.tag <= TENON_CONST_POINTER;
}

// Calls `visit` with a zero of the C type that stands for a plain type.
template <class Visitor>
auto visit_plain(const Type& type, Visitor visit) {
  const int bits = type.dtype.bits;
  switch (type.tag) {
    case TENON_BOOL:
      return visit(false);
    case TENON_INT:
      if (bits <= 16) return bits <= 8 ? visit(int8_t{}) : visit(int16_t{});
      return bits <= 32 ? visit(int32_t{}) : visit(int64_t{});
    case TENON_UINT:
      if (bits <= 16) return bits <= 8 ? visit(uint8_t{}) : visit(uint16_t{});
      return bits <= 32 ? visit(uint32_t{}) : visit(uint64_t{});
    case TENON_FLOAT:
      if (bits < 32) throw Error("TypeError", "C has no type for " + type.str());
      return bits == 32 ? visit(float{}) : visit(double{});
    case TENON_DTYPE:
      return visit(DLDataType{});
    case TENON_DEVICE:
      return visit(DLDevice{});
    default:
      return visit(static_cast<void*>(nullptr));
  }
}

// The result borrows what the variable points to.
inline TenonValue load(const Type& type, const void* variable) {
  const auto read = [variable]<class T>(T object) {
    memcpy(&object, variable, sizeof object);
    return Convert<T>::pack(object);
  };
  if (type.tag == TENON_NONE) return tenon_none();
  if (type.tag == TENON_STRING) return read(static_cast<const char*>(nullptr));
  if (type.tag == TENON_TENSOR_VIEW) return read(static_cast<const DLTensor*>(nullptr));
  if (!is_plain(type)) return read(TenonValue{});

  TenonValue value = visit_plain(type, read);
  if (value.tag == TENON_POINTER) {
    value.tag = type.tag;
    value.detail.pointee = type.dtype;
  }
  return value;
}

// The type is plain, and accepts the value.
inline void store(const Type& type, const TenonValue& value, void* variable) {
  visit_plain(type, [&]<class T>(T object) {
    object = Convert<T>::unpack(value);
    memcpy(variable, &object, sizeof object);
  });
}

}  // namespace tenon::ffi::detail
