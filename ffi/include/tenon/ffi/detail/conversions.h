// Convert, as tenon/ffi/value.h describes it, for scalars, pointers, strings, tensors and errors.
#pragma once

#include "tenon/ffi/value.h"

namespace tenon::ffi {

template <>
struct Convert<TenonValue> {
  static constexpr Type type{TENON_ANY};
  static TenonValue unpack(const TenonValue& value) { return value; }
  static TenonValue pack(const TenonValue& value) { return value; }
};

template <class T>
requires std::is_base_of_v<ValueView, T>
struct Convert<T> {
  static constexpr Type type{TENON_ANY};
  static T unpack(const TenonValue& value) { return T(value); }
  static TenonValue pack(const T& value) { return value.raw(); }
};

template <class T>
requires std::is_same_v<T, std::nullptr_t> || std::is_same_v<T, std::nullopt_t>
struct Convert<T> {
  static constexpr Type type{TENON_NONE};
  static std::nullptr_t unpack(const TenonValue&) { return nullptr; }
  static TenonValue pack(T) { return tenon_none(); }
};

template <>
struct Convert<bool> {
  static constexpr Type type{TENON_BOOL};
  static bool unpack(const TenonValue& value) { return value.as.int64 != 0; }
  static TenonValue pack(bool value) { return tenon_bool(value); }
};

template <class T>
requires(std::is_integral_v<T> && sizeof(T) <= 8) struct Convert<T> {
  static constexpr Type type{std::is_signed_v<T> ? TENON_INT : TENON_UINT, dtype_of<T>};
  static T unpack(const TenonValue& value) { return static_cast<T>(value.as.int64); }
  static TenonValue pack(T value) {
    return tenon_detail_value(type.tag, 0, static_cast<uint64_t>(value));
  }
};

template <class T>
requires std::is_enum_v<T>
struct Convert<T> {
  using Number = std::underlying_type_t<T>;
  static constexpr Type type = type_of<Number>;
  static T unpack(const TenonValue& value) { return static_cast<T>(value.as.int64); }
  static TenonValue pack(T value) { return Convert<Number>::pack(static_cast<Number>(value)); }
};

template <class T>
requires std::is_same_v<T, float> || std::is_same_v<T, double>
struct Convert<T> {
  static constexpr Type type{TENON_FLOAT, dtype_of<T>};
  static T unpack(const TenonValue& value) {
    if (value.tag == TENON_FLOAT) return static_cast<T>(value.as.float64);
    if (value.tag == TENON_INT) return static_cast<T>(value.as.int64);
    return static_cast<T>(value.as.uint64);
  }
  static TenonValue pack(T value) { return tenon_float(value); }
};

template <class T>
requires std::is_base_of_v<DLDataType, T>
struct Convert<T> {
  static constexpr Type type{TENON_DTYPE};
  static T unpack(const TenonValue& value) { return value.as.dtype; }
  static TenonValue pack(DLDataType dtype) {
    TenonValue value = tenon_detail_value(TENON_DTYPE, 0, 0);
    value.as.dtype = dtype;
    return value;
  }
};

template <>
struct Convert<DLDevice> {
  static constexpr Type type{TENON_DEVICE};
  static DLDevice unpack(const TenonValue& value) { return value.as.device; }
  static TenonValue pack(DLDevice device) {
    TenonValue value = tenon_detail_value(TENON_DEVICE, 0, 0);
    value.as.device = device;
    return value;
  }
};

// A pointer to anything without a dtype crosses as void*.
template <class T>
requires(!std::is_function_v<T> &&
         !std::is_same_v<std::remove_cv_t<T>, DLTensor>) struct Convert<T*> {
  static constexpr DType pointee() {
    if constexpr (requires { DTypeOf<std::remove_cv_t<T>>::value; }) return dtype_of<T>;
    return {};
  }
  static constexpr Type type{std::is_const_v<T> ? TENON_CONST_POINTER : TENON_POINTER, pointee()};
  static T* unpack(const TenonValue& value) {
    if (value.tag == TENON_NONE) return nullptr;
    const DLTensor* tensor = tenon_value_tensor(&value);
    return static_cast<T*>(tensor ? TensorView(*tensor).data() : value.as.pointer);
  }
  static TenonValue pack(T* pointer) {
    TenonValue value = tenon_detail_value(type.tag, 0, reinterpret_cast<uintptr_t>(pointer));
    value.detail.pointee = type.dtype;
    return value;
  }
};

namespace detail {

inline TenonValue lend_chars(int32_t tag, const void* data, size_t size) {
  if (size > UINT32_MAX) throw Error("OverflowError", "strings and bytes must be under 4 GiB");
  return tenon_detail_value(tag, static_cast<uint32_t>(size), reinterpret_cast<uintptr_t>(data));
}

inline std::string_view chars_of(const TenonValue& value) {
  size_t size;
  const char* data = tenon_detail_chars(&value, &size);
  return {data, size};
}

// For a class that wraps a Handle<Object>.
template <class T, class Object, int32_t tag>
struct ConvertHandle {
  static constexpr Type type{tag};
  static T unpack(const TenonValue& value) { return T(Handle<Object>::share(value.as.object)); }
  static TenonValue pack(const T& object) { return tenon_object(tag, object.handle().object()); }
};

}  // namespace detail

template <class T>
requires std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>
struct Convert<T> {
  static constexpr Type type{TENON_STRING};
  static T unpack(const TenonValue& value) { return T(detail::chars_of(value)); }
  static TenonValue pack(const T& text) {
    const int32_t tag = std::is_same_v<T, std::string> ? TENON_C_STRING : TENON_STRING_VIEW;
    return detail::lend_chars(tag, text.data(), text.size());
  }
};

// Null is none.
template <>
struct Convert<const char*> {
  static constexpr Type type{TENON_STRING};
  static const char* unpack(const TenonValue& value) {
    if (value.tag == TENON_STRING_VIEW) {
      throw Error("TypeError", "this string has no final NUL; read it as a std::string_view");
    }
    return detail::chars_of(value).data();
  }
  static TenonValue pack(const char* text) {
    return text ? detail::lend_chars(TENON_C_STRING, text, strlen(text)) : tenon_none();
  }
};

template <>
struct Convert<Bytes> {
  static constexpr Type type{TENON_BYTES};
  static Bytes unpack(const TenonValue& value) {
    const std::string_view chars = detail::chars_of(value);
    return {reinterpret_cast<const std::byte*>(chars.data()), chars.size()};
  }
  static TenonValue pack(Bytes bytes) {
    return detail::lend_chars(TENON_BYTES_VIEW, bytes.data(), bytes.size());
  }
};

template <class T>
requires std::is_same_v<std::remove_cv_t<T>, DLTensor>
struct Convert<T*> {
  static constexpr Type type{TENON_TENSOR_VIEW};
  static T* unpack(const TenonValue& value) { return const_cast<T*>(tenon_value_tensor(&value)); }
  static TenonValue pack(T* tensor) { return tenon_tensor_view(tensor); }
};

template <>
struct Convert<DLTensor> {
  static constexpr Type type{TENON_TENSOR_VIEW};
  static const DLTensor& unpack(const TenonValue& value) { return *tenon_value_tensor(&value); }
  static TenonValue pack(const DLTensor& tensor) { return tenon_tensor_view(&tensor); }
};

template <>
struct Convert<TensorView> {
  static constexpr Type type{TENON_TENSOR_VIEW};
  static TensorView unpack(const TenonValue& value) { return *tenon_value_tensor(&value); }
  static TenonValue pack(TensorView tensor) { return tenon_tensor_view(&tensor.dl_tensor()); }
};

template <>
struct Convert<Tensor> : detail::ConvertHandle<Tensor, TenonTensor, TENON_TENSOR> {};

template <>
struct Convert<Error> : detail::ConvertHandle<Error, TenonError, TENON_ERROR> {};

template <class T>
struct Convert<std::optional<T>> {
  static constexpr Type type = type_of<T>.or_none();
  static std::optional<T> unpack(const TenonValue& value) {
    if (value.tag == TENON_NONE) return std::nullopt;
    return Convert<T>::unpack(value);
  }
  static auto pack(const std::optional<T>& value) {
    using Packed = decltype(Convert<T>::pack(*value));
    return value ? Convert<T>::pack(*value) : Packed{};
  }
};

}  // namespace tenon::ffi
