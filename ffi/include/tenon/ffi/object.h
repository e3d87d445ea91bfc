// Users' own types, as reference-counted objects.
//
//   struct Counter {
//     static constexpr char type_name[] = "example.Counter";
//     int count = 0;
//   };
//   Function bump("bump", [](Counter& counter) { return ++counter.count; });
//   auto counter = Object<Counter>::make();
//   bump(counter);
#pragma once

#include <utility>

#include "tenon/ffi/value.h"

namespace tenon::ffi {

// Libraries that use one name must agree on the layout, so change the name when that changes.
// For a type that you cannot edit, specialise this with a `static constexpr const char* value`.
template <class T>
struct TypeName {};

template <class T>
requires requires { T::type_name; }
struct TypeName<T> {
  static constexpr const char* value = T::type_name;
};

// Copies share one T, which is destroyed by the library that made it.
template <class T>
class Object {
 public:
  // Null, which crosses as none.
  Object() = default;

  template <class... Parameters>
  static Object make(Parameters&&... parameters) {
    T* data;
    if constexpr (std::is_aggregate_v<T>) {
      data = new T{std::forward<Parameters>(parameters)...};
    } else {
      data = new T(std::forward<Parameters>(parameters)...);
    }
    const TenonValue made =
        detail::construct(tenon_custom_new, TypeName<T>::value, data, detail::delete_as<T>);
    return Object(Handle<TenonCustom>::adopt(made.as.object));
  }

  T* get() const { return handle_ ? static_cast<T*>(handle_->data) : nullptr; }
  T& operator*() const { return *get(); }
  T* operator->() const { return get(); }
  explicit operator bool() const { return static_cast<bool>(handle_); }
  uint64_t use_count() const { return handle_.use_count(); }
  const Handle<TenonCustom>& handle() const { return handle_; }

 private:
  friend detail::ConvertHandle<Object, TenonCustom, TENON_CUSTOM>;

  explicit Object(Handle<TenonCustom> handle) : handle_(std::move(handle)) {}

  Handle<TenonCustom> handle_;
};

template <class T>
struct Convert<Object<T>> : detail::ConvertHandle<Object<T>, TenonCustom, TENON_CUSTOM> {
  static constexpr Type type{TENON_CUSTOM, {}, TypeName<T>::value};
};

// A T& parameter refers to the caller's object. A bare T that is passed or returned is copied.
template <class T>
requires requires { TypeName<T>::value; }
struct Convert<T> {
  static constexpr Type type = Convert<Object<T>>::type;
  static T& unpack(const TenonValue& value) {
    return *static_cast<T*>(reinterpret_cast<TenonCustom*>(value.as.object)->data);
  }
  static Value pack(const T& object) { return Object<T>::make(object); }
};

}  // namespace tenon::ffi
