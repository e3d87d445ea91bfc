// Declared types: which values each one takes, and what to say when it does not.
#pragma once

#include <cfloat>
#include <cstdio>
#include <string>

#include "tenon/ffi/tensor.h"

namespace tenon::ffi {

struct Type : TenonType {
  // A number without a dtype has 64 bits.
  constexpr Type(int32_t type_tag = TENON_ANY, DType type_dtype = {}, const char* custom = nullptr)
      : TenonType{type_tag, type_dtype, 0, custom} {
    if (dtype.bits == 0 && tag == TENON_INT) dtype = int64;
    if (dtype.bits == 0 && tag == TENON_UINT) dtype = uint64;
    if (dtype.bits == 0 && tag == TENON_FLOAT) dtype = float64;
    if (tag == TENON_CUSTOM && !name) throw Error("ValueError", "a custom type needs its name");
  }
  constexpr Type(const TenonType& type) : TenonType(type) {}

  // The type that describes a value best. It borrows a custom object's type name.
  static Type of(const TenonValue& value);

  constexpr Type or_none() const { return TenonType{tag, dtype, 1, name}; }

  // Numbers convert when they fit, but a float is never an integer. A pointer takes none, an
  // untyped pointer, or a dense tensor of its dtype on the host.
  [[gnu::always_inline]] inline bool accepts(const TenonValue& value) const;

  // Throws an error such as "`subject` must be float32*, not int64".
  [[noreturn]] inline void refuse(const TenonValue& value, const std::string& subject) const;

  // Such as "int32", "const float32*" or "string or none".
  std::string str() const { return base_name() + (optional ? " or none" : ""); }

  friend bool operator==(const Type& a, const Type& b) {
    return a.tag == b.tag && DType(a.dtype) == b.dtype && a.optional == b.optional &&
           (a.tag != TENON_CUSTOM || strcmp(a.name, b.name) == 0);
  }

 private:
  std::string base_name() const;
  bool is_pointer() const { return tag == TENON_POINTER || tag == TENON_CONST_POINTER; }
  bool points_to(DType pointee) const {
    return dtype.bits == 0 || pointee.bits == 0 || pointee == dtype;
  }

  [[gnu::always_inline]] bool fits_integer(const TenonValue& value) const {
    const int magnitude = dtype.bits - (tag == TENON_INT);
    const uint64_t largest = UINT64_MAX >> (64 - magnitude);
    if (value.tag == TENON_INT && value.as.int64 < 0) {
      return tag == TENON_INT && ~value.as.uint64 <= largest;
    }
    return value.as.uint64 <= largest;
  }

  // Infinities and NaN fit. Only a finite number that would become infinite does not.
  [[gnu::always_inline]] bool fits_float(double number) const {
    const double magnitude = __builtin_fabs(number);
    constexpr double rounds_to_infinity = 0x1.ffffffp127;
    return dtype.bits != 32 || !(magnitude >= rounds_to_infinity && magnitude <= DBL_MAX);
  }

  // Why a tensor cannot stand for this pointer, or null if it can.
  const char* obstacle_to_pointer(const TenonValue& value) const {
    const TensorView tensor(*tenon_value_tensor(&value));
    if (!points_to(tensor.dtype())) return "";
    if (!tensor.is_on_host()) return " on another device";
    if (!tensor.is_dense()) return " that is not dense";
    const bool read_only =
        value.tag == TENON_TENSOR &&
        (reinterpret_cast<TenonTensor*>(value.as.object)->flags & DLPACK_FLAG_BITMASK_READ_ONLY);
    return read_only && tag == TENON_POINTER ? " that is read-only" : nullptr;
  }
};

inline Type Type::of(const TenonValue& value) {
  switch (value.tag) {
    case TENON_INT:
      return {TENON_INT, int64};
    case TENON_UINT:
      return {TENON_UINT, uint64};
    case TENON_FLOAT:
      return {TENON_FLOAT, float64};
    case TENON_POINTER:
    case TENON_CONST_POINTER:
      return {value.tag, value.detail.pointee};
    case TENON_CUSTOM:
      return {TENON_CUSTOM, {}, reinterpret_cast<TenonCustom*>(value.as.object)->type_name};
    default:
      return {value.tag};
  }
}

inline bool Type::accepts(const TenonValue& value) const {
  const bool is_integer = value.tag == TENON_INT || value.tag == TENON_UINT;
  size_t size;
  if (optional && value.tag == TENON_NONE) return true;
  switch (tag) {
    case TENON_ANY:
      return true;
    case TENON_INT:
    case TENON_UINT:
      if (value.tag == tag) [[likely]]
        return dtype.bits == 64 || fits_integer(value);
      return is_integer && fits_integer(value);
    case TENON_FLOAT:
      if (value.tag == tag) [[likely]]
        return fits_float(value.as.float64);
      return is_integer;
    case TENON_POINTER:
    case TENON_CONST_POINTER:
      if (value.tag == TENON_POINTER || value.tag == tag) return points_to(value.detail.pointee);
      return value.tag == TENON_NONE || (tenon_value_tensor(&value) && !obstacle_to_pointer(value));
    case TENON_STRING:
      return tenon_value_string(&value, &size);
    case TENON_BYTES:
      return tenon_value_bytes(&value, &size);
    case TENON_TENSOR_VIEW:
      return __builtin_expect(value.tag == tag, 1) || value.tag == TENON_TENSOR;
    case TENON_CUSTOM:
      return value.tag == TENON_CUSTOM && strcmp(of(value).name, name) == 0;
    default:
      return value.tag == tag;
  }
}

inline void Type::refuse(const TenonValue& value, const std::string& subject) const {
  const bool wants_integer = tag == TENON_INT || tag == TENON_UINT;
  std::string number;
  if (wants_integer && value.tag == TENON_INT) number = std::to_string(value.as.int64);
  if (wants_integer && value.tag == TENON_UINT) number = std::to_string(value.as.uint64);
  if (tag == TENON_FLOAT && value.tag == TENON_FLOAT) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.9g", value.as.float64);
    number = digits;
  }
  if (!number.empty()) {
    throw Error("OverflowError", subject + " is " + number + ", which does not fit " + base_name());
  }

  std::string wanted = str(), given = of(value).str();
  if (const DLTensor* tensor = tenon_value_tensor(&value); tensor && is_pointer()) {
    given = "a tensor of " + DType(tensor->dtype).name() + obstacle_to_pointer(value);
  } else if (tensor && tag == TENON_TENSOR) {
    wanted = "an owned tensor";
    given = "a borrowed one; pass a Tensor, or take a TensorView";
  }
  throw Error("TypeError", subject + " must be " + wanted + ", not " + given);
}

inline std::string Type::base_name() const {
  if (tag == TENON_INT || tag == TENON_UINT || tag == TENON_FLOAT) return DType(dtype).name();
  if (is_pointer()) return (tag == TENON_POINTER ? "" : "const ") + DType(dtype).name() + "*";
  if (tag == TENON_CUSTOM) return name;
  static constexpr std::pair<int32_t, const char*> names[] = {{TENON_ANY, "any"},
                                                              {TENON_NONE, "none"},
                                                              {TENON_BOOL, "bool"},
                                                              {TENON_DTYPE, "dtype"},
                                                              {TENON_DEVICE, "device"},
                                                              {TENON_STRING_VIEW, "string"},
                                                              {TENON_C_STRING, "string"},
                                                              {TENON_STRING, "string"},
                                                              {TENON_BYTES_VIEW, "bytes"},
                                                              {TENON_BYTES, "bytes"},
                                                              {TENON_TENSOR_VIEW, "tensor"},
                                                              {TENON_TENSOR, "owned tensor"},
                                                              {TENON_ARRAY, "array"},
                                                              {TENON_MAP, "map"},
                                                              {TENON_FUNCTION, "function"},
                                                              {TENON_ERROR, "error"}};
  for (const auto& [known, text] : names) {
    if (known == tag) return text;
  }
  return "a value with the unknown tag " + std::to_string(tag);
}

}  // namespace tenon::ffi
