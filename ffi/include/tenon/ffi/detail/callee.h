// Turns a C++ callable into a TenonPackedCall.
#pragma once

#include <string>
#include <utility>

#include "tenon/ffi/signature.h"

namespace tenon::ffi::detail {

// The function type of a callable with one call operator. A generic lambda takes raw arguments.
template <class Callable>
struct Prototype {
  using type = Value(ValueSpan);
};
template <class Callable>
requires requires { &Callable::operator(); }
struct Prototype<Callable> : Prototype<decltype(&Callable::operator())> {};
template <class R, class... P, bool no_throw>
struct Prototype<R (*)(P...) noexcept(no_throw)> {
  using type = R(P...);
};
template <class R, class Class, class... P, bool no_throw>
struct Prototype<R (Class::*)(P...) noexcept(no_throw)> : Prototype<R (*)(P...)> {};
template <class R, class Class, class... P, bool no_throw>
struct Prototype<R (Class::*)(P...) const noexcept(no_throw)> : Prototype<R (*)(P...)> {};

// A const char* for the length of a call, which copies only a string that has no final NUL.
class TerminatedString {
 public:
  explicit TerminatedString(const TenonValue& value)
      : copy_(value.tag == TENON_STRING_VIEW ? Value(value) : Value()),
        text_(chars_of(copy_.is_none() ? value : copy_.raw()).data()) {}
  operator const char*() const { return text_; }

 private:
  Value copy_;
  const char* text_;
};

// Unpacking can still fail within a value that its type accepts, such as at an array's item.
template <class T>
[[gnu::always_inline]] inline decltype(auto) unpack_parameter(const TenonValue* args, size_t index,
                                                              const std::string& name) {
  if constexpr (std::is_same_v<std::decay_t<T>, const char*>) {
    return TerminatedString(args[index]);
  } else if constexpr (type_of<T>.tag < TENON_ARRAY) {
    return ConvertFor<T>::unpack(args[index]);
  } else {
    try {
      return ConvertFor<T>::unpack(args[index]);
    } catch (const Error& error) {
      throw error.within("in argument " + std::to_string(index + 1) + " of " + name + "()");
    }
  }
}

// The result becomes owned while the parameters still live, since it may point into them.
template <class Callable, class... Parameters>
[[gnu::always_inline]] inline void invoke_into(TenonValue* result, Callable& callable,
                                               Parameters&&... parameters) {
  if constexpr (std::is_void_v<decltype(callable(std::forward<Parameters>(parameters)...))>) {
    callable(std::forward<Parameters>(parameters)...);
    *result = tenon_none();
  } else {
    *result = Value(callable(std::forward<Parameters>(parameters)...)).release();
  }
}

[[gnu::cold, gnu::noinline]] inline int refuse_arguments(const TenonSignature& signature,
                                                         const std::string& name,
                                                         ValueSpan arguments,
                                                         TenonValue* result) noexcept {
  try {
    Signature::from(signature).check(name, arguments);
    return tenon_fail("TypeError", "the arguments do not match the signature", result);
  } catch (...) {
    return fail_with_current_exception(result);
  }
}

template <class Callable, class FunctionType = typename Prototype<Callable>::type>
struct Callee;

template <class Callable, class R, class... P>
struct Callee<Callable, R(P...)> {
  static constexpr bool is_raw =
      sizeof...(P) == 1 && (std::is_same_v<std::decay_t<P>, ValueSpan> && ...);

  static constexpr const TenonSignature* signature() {
    if constexpr (is_raw) {
      return nullptr;
    } else {
      return &Declared<R(P...)>::signature;
    }
  }

  static int call(void* self, const TenonValue* args, int32_t n, TenonValue* result) noexcept {
    try {
      return static_cast<Callee*>(self)->run({args, static_cast<size_t>(n)}, result,
                                             std::index_sequence_for<P...>());
    } catch (...) {
      return fail_with_current_exception(result);
    }
  }

  template <size_t... i>
  [[gnu::always_inline]] int run(ValueSpan arguments, TenonValue* result,
                                 std::index_sequence<i...>) {
    if constexpr (is_raw) {
      invoke_into(result, callable, arguments);
    } else {
      [[maybe_unused]] const TenonValue* args = arguments.data();
      if (arguments.size() != sizeof...(P) || !(type_of<P>.accepts(args[i]) && ...)) [[unlikely]] {
        return refuse_arguments(*signature(), name, arguments, result);
      }
      invoke_into(result, callable, unpack_parameter<P>(args, i, name)...);
    }
    return 0;
  }

  Callable callable;
  std::string name;
};

// A raw callable behind a signature that is known only at run time.
template <class Callable>
struct CheckedCallee {
  static int call(void* self, const TenonValue* args, int32_t n, TenonValue* result) noexcept {
    auto& callee = *static_cast<CheckedCallee*>(self);
    try {
      const ValueSpan arguments(args, static_cast<size_t>(n));
      callee.signature.check(callee.name, arguments);
      TenonValue returned;
      invoke_into(&returned, callee.callable, arguments);
      Value owned = Value::adopt(returned);
      if (!callee.signature.result.accepts(returned)) {
        callee.signature.result.refuse(returned, "the result of " + callee.name + "()");
      }
      *result = owned.release();
      return 0;
    } catch (...) {
      return fail_with_current_exception(result);
    }
  }

  Callable callable;
  std::string name;
  Signature signature;
  TenonSignature raw{signature.result, signature.parameters.data(),
                     static_cast<int32_t>(signature.parameters.size())};
};

}  // namespace tenon::ffi::detail
