// Packed functions: any callable behind one C signature.
//
//   Function scale("scale", [](double x, int times) { return x * times; });
//   double y = scale(1.5, 2).as<double>();
//   Function count("count", [](Arguments arguments) { return arguments.size(); });
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tenon/ffi/detail/callee.h"
#include "tenon/ffi/result.h"

namespace tenon::ffi {

// The one parameter of a callable that takes raw arguments.
using Arguments = ValueSpan;

// Copies share one callable. Threads may call at once if the callable allows it.
class Function {
 public:
  // Null: calling it is an error.
  Function() = default;

  explicit Function(Handle<TenonFunction> handle) : handle_(std::move(handle)) {}

  // From a lambda or a function. Typed parameters become a signature, which each call checks.
  template <class Callable>
  Function(const std::string& name, Callable callable) {
    using Callee = detail::Callee<Callable>;
    *this = from_c(name, Callee::call, new Callee{std::move(callable), name},
                   detail::delete_as<Callee>);
    handle_->signature = Callee::signature();
  }

  // From a callable that takes Arguments, with a signature that each call checks.
  template <class Callable>
  Function(const std::string& name, Signature signature, Callable callable) {
    using Callee = detail::CheckedCallee<Callable>;
    auto* callee = new Callee{std::move(callable), name, std::move(signature)};
    *this = from_c(name, Callee::call, callee, detail::delete_as<Callee>);
    handle_->signature = &callee->raw;
  }

  // From the C convention, with nothing in between. `release(self)` runs when the function dies.
  static Function from_c(const std::string& name, TenonPackedCall call, void* self = nullptr,
                         void (*release)(void*) = nullptr) {
    const TenonValue made =
        detail::construct(tenon_function_new, name.c_str(), call, self, release);
    return Function(Handle<TenonFunction>::adopt(made.as.object));
  }

  // Calls with C++ arguments, which are lent. A lambda among them becomes a Function.
  template <class... Ts>
  [[gnu::always_inline]] Value operator()(Ts&&... arguments) const {
    return call_packed(pack(arguments)...);
  }

  // Calls with a list built at run time, such as a std::vector of Value or of ValueView.
  [[gnu::always_inline]] Value apply(Arguments arguments) const {
    TenonValue result = tenon_none();
    if (call_checked(arguments, &result) != 0) [[unlikely]]
      raise(result);
    return Value::adopt(result);
  }

  // The same two, returning the error instead of throwing it.
  template <class... Ts>
  Result<> try_call(Ts&&... arguments) const {
    try {
      return try_packed(pack(arguments)...);
    } catch (...) {
      TenonValue error;
      fail_with_current_exception(&error);
      return Result<>::failure(Error::adopt(error));
    }
  }
  Result<> try_apply(Arguments arguments) const {
    TenonValue result = tenon_none();
    if (call_checked(arguments, &result) != 0) return Result<>::failure(Error::adopt(result));
    return Result<>::success(Value::adopt(result));
  }

  std::string_view name() const { return handle_ ? handle_->name : ""; }

  // Empty for a function that takes raw arguments and declares nothing.
  std::optional<Signature> signature() const {
    if (!handle_ || !handle_->signature) return std::nullopt;
    return Signature::from(*handle_->signature);
  }

  explicit operator bool() const { return static_cast<bool>(handle_); }
  const Handle<TenonFunction>& handle() const { return handle_; }

 private:
  // Returns a TenonValue that borrows, or a Value that the caller's expression keeps alive.
  template <class T>
  [[gnu::always_inline]] static auto pack(T& argument) {
    if constexpr (detail::Packable<T>) {
      return detail::ConvertFor<T&>::pack(argument);
    } else {
      static_assert(
          std::is_function_v<std::remove_pointer_t<T>> || requires { &T::operator(); },
          "this type cannot cross: include tenon/ffi/containers.h for vectors and maps, "
          "wrap it in an Object, or specialise tenon::ffi::Convert");
      return callback(argument);
    }
  }

  template <class Callable>
  static Value callback(Callable callable);

  static const TenonValue& raw(const TenonValue& value) { return value; }
  static const TenonValue& raw(const Value& value) { return value.raw(); }

  template <class... Packed>
  [[gnu::always_inline]] Value call_packed(const Packed&... packed) const {
    const TenonValue values[sizeof...(Packed) ? sizeof...(Packed) : 1] = {raw(packed)...};
    return apply({values, sizeof...(Packed)});
  }

  template <class... Packed>
  Result<> try_packed(const Packed&... packed) const {
    const TenonValue values[sizeof...(Packed) + 1] = {raw(packed)...};
    return try_apply({values, sizeof...(Packed)});
  }

  [[gnu::always_inline]] int call_checked(Arguments arguments, TenonValue* result) const {
    if (!handle_ || arguments.size() > INT32_MAX) [[unlikely]]
      return refuse_call(result);
    return handle_->call(handle_->self, arguments.data(), static_cast<int32_t>(arguments.size()),
                         result);
  }

  [[gnu::cold, gnu::noinline]] int refuse_call(TenonValue* result) const {
    return tenon_fail("ValueError", handle_ ? "too many arguments" : "a null function was called",
                      result);
  }

  [[noreturn, gnu::cold, gnu::noinline, gnu::visibility("hidden")]] static void raise(
      const TenonValue& error) {
    Error::adopt(error).raise();
  }

  Handle<TenonFunction> handle_;
};

template <>
struct Convert<Function> : detail::ConvertHandle<Function, TenonFunction, TENON_FUNCTION> {};

template <class Callable>
Value Function::callback(Callable callable) {
  return Function("callback", std::move(callable));
}

}  // namespace tenon::ffi
