// A packed function that is called like an ordinary one.
//
//   TypedFunction<double(double, int)> scale = module["scale"];  // throws if it cannot match
//   double y = scale(1.5, 2);
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "tenon/ffi/function.h"

namespace tenon::ffi {
namespace detail {

// Whether values of type `from` can be passed as `to`. A number's range is left to each call.
inline bool can_pass(const Type& from, const Type& to) {
  if (from.tag == TENON_ANY || to.tag == TENON_ANY) return true;
  switch (from.tag) {
    case TENON_TENSOR:
    case TENON_TENSOR_VIEW:
      return to.tag == from.tag || to.tag == TENON_TENSOR_VIEW || to.tag == TENON_POINTER ||
             to.tag == TENON_CONST_POINTER;
    case TENON_CUSTOM:
      return from.or_none() == to.or_none();
    default: {
      TenonValue sample = tenon_detail_value(from.tag, 0, 0);
      if (from.tag == TENON_STRING) sample.tag = TENON_STRING_VIEW;
      if (from.tag == TENON_BYTES) sample.tag = TENON_BYTES_VIEW;
      if (from.tag == TENON_POINTER || from.tag == TENON_CONST_POINTER) {
        sample.detail.pointee = from.dtype;
      }
      return to.accepts(sample);
    }
  }
}

inline bool can_call(const Signature& wanted, const Signature& declared) {
  if (wanted.parameters.size() != declared.parameters.size()) return false;
  for (size_t i = 0; i < wanted.parameters.size(); ++i) {
    if (!can_pass(wanted.parameters[i], declared.parameters[i])) return false;
  }
  // A tensor that is returned is always owned.
  const Type result =
      declared.result.tag == TENON_TENSOR_VIEW ? Type(TENON_TENSOR) : declared.result;
  return wanted.result.tag == TENON_NONE || can_pass(result, wanted.result);
}

template <class T>
inline constexpr bool borrows = std::is_reference_v<T> || std::is_same_v<T, std::string_view> ||
                                std::is_same_v<T, Bytes> || std::is_same_v<T, const char*> ||
                                std::is_same_v<T, ValueView> ||
                                (type_of<T>.tag == TENON_TENSOR_VIEW);
template <class T>
inline constexpr bool borrows<std::optional<T>> = borrows<T>;
template <class T>
inline constexpr bool borrows<std::vector<T>> = borrows<T>;
template <class A, class B>
inline constexpr bool borrows<std::pair<A, B>> = borrows<A> || borrows<B>;
template <class... Ts>
inline constexpr bool borrows<std::tuple<Ts...>> = (borrows<Ts> || ...);

}  // namespace detail

template <class FunctionType>
class TypedFunction;

template <class R, class... Parameters>
class TypedFunction<R(Parameters...)> {
  static_assert(!detail::borrows<R>, "the result would dangle: use std::string, Tensor or Value");

  using Returned = std::conditional_t<std::is_void_v<R>, std::nullptr_t, R>;

 public:
  TypedFunction() = default;

  // Checks the function's signature, if it declares one. A void result ignores the real one.
  TypedFunction(Function function) : function_(std::move(function)) {
    const std::optional<Signature> declared = function_.signature();
    if (!declared) return;
    const Signature wanted = Signature::of<R(Parameters...)>();
    if (detail::can_call(wanted, *declared)) return;
    throw Error("TypeError", std::string(function_.name()) + declared->str() +
                                 " cannot be called as " + wanted.str());
  }

  R operator()(Parameters... arguments) const {
    const Value result = function_(arguments...);
    if constexpr (!std::is_void_v<R>) {
      if (!result.is<R>()) [[unlikely]]
        refuse(result.raw());
      return Convert<R>::unpack(result.raw());
    }
  }

  Result<Returned> try_call(Parameters... arguments) const {
    return Result<Returned>::of([&]() -> Returned {
      if constexpr (std::is_void_v<R>) {
        (*this)(arguments...);
        return nullptr;
      } else {
        return (*this)(arguments...);
      }
    });
  }

  explicit operator bool() const { return static_cast<bool>(function_); }
  const Function& function() const { return function_; }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(TenonValue result) const {
    type_of<R>.refuse(result, "the result of " + std::string(function_.name()) + "()");
  }

  Function function_;
};

template <class FunctionType>
struct Convert<TypedFunction<FunctionType>> {
  static constexpr Type type{TENON_FUNCTION};
  static TypedFunction<FunctionType> unpack(const TenonValue& value) {
    return Convert<Function>::unpack(value);
  }
  static TenonValue pack(const TypedFunction<FunctionType>& typed) {
    return Convert<Function>::pack(typed.function());
  }
};

template <class FunctionType>
struct Convert<std::function<FunctionType>> : Convert<TypedFunction<FunctionType>> {
  static Value pack(const std::function<FunctionType>& callable) {
    return callable ? Function("callback", callable) : Function();
  }
};

}  // namespace tenon::ffi
