// What the calls that do not throw return.
#pragma once

#include <optional>
#include <utility>

#include "tenon/ffi/value.h"

namespace tenon::ffi {

// A T, or the error that took its place.
template <class T = Value>
class [[nodiscard]] Result {
 public:
  // Runs `body`, and keeps what it returns or whatever it throws.
  template <class Body>
  static Result of(Body&& body) {
    Result result;
    try {
      result.value_.emplace(std::forward<Body>(body)());
    } catch (...) {
      TenonValue error;
      fail_with_current_exception(&error);
      result.error_ = Handle<TenonError>::adopt(error.as.object);
    }
    return result;
  }

  static Result success(T value) {
    Result result;
    result.value_.emplace(std::move(value));
    return result;
  }

  static Result failure(const Error& error) {
    Result result;
    result.error_ = error.handle();
    return result;
  }

  bool ok() const { return !error_; }
  explicit operator bool() const { return ok(); }

  // These throw the error, if there is one.
  const T& value() const& {
    if (!ok()) error().raise();
    return *value_;
  }
  T value() && {
    if (!ok()) error().raise();
    return std::move(*value_);
  }

  Error error() const {
    if (ok()) throw Error("ValueError", "the call succeeded, so there is no error");
    return Error(error_);
  }

 private:
  Result() = default;

  std::optional<T> value_;
  Handle<TenonError> error_;
};

}  // namespace tenon::ffi
