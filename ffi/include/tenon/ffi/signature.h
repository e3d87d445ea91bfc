// The declared parameters and result of a function.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/value.h"

namespace tenon::ffi {

struct Signature {
  Type result;
  std::vector<Type> parameters;

  // From a C++ function type, as in Signature::of<void(int, float*)>().
  template <class FunctionType>
  static Signature of();

  static Signature from(const TenonSignature& raw) {
    return {raw.result, {raw.parameters, raw.parameters + raw.count}};
  }

  // Such as "(int32, float32*) -> none".
  std::string str() const {
    std::string text = "(";
    for (const Type& type : parameters) text += (text.size() > 1 ? ", " : "") + type.str();
    return text + ") -> " + result.str();
  }

  // Throws unless the function `name` may be called with these. Messages count arguments from 1.
  void check(std::string_view name, ValueSpan arguments) const {
    const size_t wanted = parameters.size(), given = arguments.size();
    if (wanted != given) {
      throw Error("TypeError", std::string(name) + "() takes " + std::to_string(wanted) +
                                   (wanted == 1 ? " argument, but " : " arguments, but ") +
                                   std::to_string(given) + (given == 1 ? " was" : " were") +
                                   " given");
    }
    for (size_t i = 0; i < given; ++i) {
      if (parameters[i].accepts(arguments.data()[i])) continue;
      parameters[i].refuse(arguments.data()[i],
                           "argument " + std::to_string(i + 1) + " of " + std::string(name) + "()");
    }
  }

  bool operator==(const Signature&) const = default;
};

namespace detail {

template <class FunctionType>
struct Declared;

template <class Result, class... Parameters>
struct Declared<Result(Parameters...)> {
  // The last entry only keeps the array from being empty.
  static constexpr TenonType parameters[] = {type_of<Parameters>..., Type()};
  static constexpr TenonSignature signature{type_of<Result>, parameters, sizeof...(Parameters)};
};

}  // namespace detail

template <class FunctionType>
Signature Signature::of() {
  return from(detail::Declared<FunctionType>::signature);
}

}  // namespace tenon::ffi
