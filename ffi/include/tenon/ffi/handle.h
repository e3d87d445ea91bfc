// A counted reference to one of the C interface's objects.
#pragma once

#include <utility>

#include "tenon/ffi/c_api.h"

namespace tenon::ffi {

// `Object` is TenonTensor, TenonFunction or another struct that starts with a TenonObject.
template <class Object>
class Handle {
 public:
  Handle() = default;
  Handle(const Handle& other) : object_(other.object_) { tenon_object_retain(object_); }
  Handle(Handle&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Handle() { tenon_object_release(object_); }

  // Takes over the caller's reference.
  static Handle adopt(TenonObject* object) {
    Handle handle;
    handle.object_ = object;
    return handle;
  }

  // Adds a reference.
  static Handle share(TenonObject* object) {
    tenon_object_retain(object);
    return adopt(object);
  }

  Object* get() const { return reinterpret_cast<Object*>(object_); }
  Object* operator->() const { return get(); }
  TenonObject* object() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

  // Acquires, so that a holder who reads 1 also sees all that other holders wrote.
  uint64_t use_count() const {
    return object_ ? __atomic_load_n(&object_->references, __ATOMIC_ACQUIRE) : 0;
  }

 private:
  TenonObject* object_ = nullptr;
};

namespace detail {

// The C interface's `release` for what `new T` made.
template <class T>
void delete_as(void* pointer) {
  delete static_cast<T*>(pointer);
}

}  // namespace detail
}  // namespace tenon::ffi
