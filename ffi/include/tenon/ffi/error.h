// Errors: an exception within C++, and a value where it crosses to another language or library.
#pragma once

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <typeinfo>

#include "tenon/ffi/handle.h"

namespace tenon::ffi {

// what() is the message, then each line of context, indented.
class Error : public std::runtime_error {
 public:
  // Kinds are free text. This library uses Python's: "TypeError", "ValueError", "OverflowError",
  // "IndexError", "KeyError", "OSError", "MemoryError" and "RuntimeError".
  Error(const std::string& kind, const std::string& message, const std::string& context = "",
        TenonCustom* cause = nullptr)
      : Error(make({{}, kind.c_str(), message.c_str(), context.c_str(), cause}, "")) {}

  explicit Error(Handle<TenonError> handle)
      : std::runtime_error(describe(*handle.get())), handle_(std::move(handle)) {}

  // Takes over the result of a call that failed.
  static Error adopt(TenonValue result) {
    if (result.tag != TENON_ERROR) tenon_fail_within("", &result);
    return Error(Handle<TenonError>::adopt(result.as.object));
  }

  std::string_view kind() const { return handle_->kind; }
  std::string_view message() const { return handle_->message; }
  std::string_view context() const { return handle_->context; }
  const Handle<TenonError>& handle() const { return handle_; }

  // The same error with one more line of context, such as "while loading a.onnx".
  Error within(const std::string& line) const { return Error(make(*handle_.get(), line.c_str())); }

  // Throws this error. If it began as an exception of another type in the very program or shared
  // library that calls this, throws that exception again instead.
  [[noreturn, gnu::visibility("hidden")]] inline void raise() const;

 private:
  static Handle<TenonError> make(const TenonError& fields, const char* line) {
    TenonValue made;
    tenon_detail_fail(&fields, line, &made);
    return Handle<TenonError>::adopt(made.as.object);
  }

  static std::string describe(const TenonError& error) {
    std::string text = error.message;
    if (*error.context) text += "\n  ";
    for (const char letter : std::string_view(error.context)) {
      text += letter;
      if (letter == '\n') text += "  ";
    }
    return text;
  }

  Handle<TenonError> handle_;
};

namespace detail {

// Hidden, so that each shared library has its own. Its address tells a library's own exceptions
// from those of others, which may have another C++ runtime.
[[gnu::visibility("hidden")]] inline void destroy_exception(TenonObject* object) {
  auto* custom = reinterpret_cast<TenonCustom*>(object);
  delete static_cast<std::exception_ptr*>(custom->data);
  delete custom;
}

// Copies `fields` to *result, with the exception that is being handled as the cause.
[[gnu::visibility("hidden")]] inline int fail_with_cause(TenonError fields, TenonValue* result) {
  auto* exception = new (std::nothrow) std::exception_ptr(std::current_exception());
  fields.cause =
      new (std::nothrow) TenonCustom{{1, destroy_exception}, "std::exception_ptr", exception};
  if (!exception || !fields.cause) {
    delete exception;
    delete std::exchange(fields.cause, nullptr);
  }
  tenon_detail_fail(&fields, "", result);
  tenon_object_release(reinterpret_cast<TenonObject*>(fields.cause));
  return -1;
}

}  // namespace detail

// In a catch block: puts the exception in *result as an owned error, and returns -1.
[[gnu::visibility("hidden")]] inline int fail_with_current_exception(TenonValue* result) noexcept {
  const auto fail = [&](const char* kind, const char* message) {
    return detail::fail_with_cause({{}, kind, message, "", nullptr}, result);
  };
  try {
    throw;
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error) && !error.handle()->cause) {
      return detail::fail_with_cause(*error.handle().get(), result);
    }
    tenon_object_retain(error.handle().object());
    *result = tenon_object(TENON_ERROR, error.handle().object());
    return -1;
  } catch (const std::bad_alloc&) {
    return fail("MemoryError", "out of memory");
  } catch (const std::invalid_argument& error) {
    return fail("ValueError", error.what());
  } catch (const std::out_of_range& error) {
    return fail("IndexError", error.what());
  } catch (const std::overflow_error& error) {
    return fail("OverflowError", error.what());
  } catch (const std::exception& error) {
    return fail("RuntimeError", error.what());
  } catch (...) {
    return fail("RuntimeError", "an exception that is not a std::exception was thrown");
  }
}

inline void Error::raise() const {
  const TenonCustom* cause = handle_->cause;
  if (!cause || cause->object.destroy != detail::destroy_exception) throw *this;
  try {
    std::rethrow_exception(*static_cast<std::exception_ptr*>(cause->data));
  } catch (Error& original) {
    // A subclass gains the context that was added on the way, but not itself as a cause.
    original = Error(handle_->kind, handle_->message, handle_->context);
    throw;
  }
}

namespace detail {

// Runs one of the C interface's constructors, and returns its owned value or throws its error.
template <class Constructor, class... Parameters>
TenonValue construct(Constructor constructor, Parameters... parameters) {
  TenonValue result;
  if (constructor(parameters..., &result) != 0) throw Error::adopt(result);
  return result;
}

}  // namespace detail
}  // namespace tenon::ffi
