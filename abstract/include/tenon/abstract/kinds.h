// The kinds of data that exist before a program is specialised. Each converts to a Value.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tenon/abstract/value.h"

namespace tenon::abstract {

// The bottom: no value at all, such as the result of a call that never returns.
struct Nothing {
  static constexpr Kind kind = Kind::nothing;
};

// The top: any value of any kind.
struct Anything {
  static constexpr Kind kind = Kind::anything;
};

// A number of the host language. An integer may be symbolic, as a tensor's size is.
struct Scalar {
  static constexpr Kind kind = Kind::scalar;
  using Constant = std::variant<std::monostate, bool, Dim, double>;

  DType dtype;
  Constant constant = {};  // Compared bit for bit: NaN equals itself, and -0.0 is not 0.0.
  bool is_weak = false;
};

// A string of the host language.
struct Text {
  static constexpr Kind kind = Kind::text;

  std::optional<std::string> text = std::nullopt;
};

// A dtype used as a value.
struct Type {
  static constexpr Kind kind = Kind::type;

  std::optional<DType> dtype = std::nullopt;
};

struct Tuple {
  static constexpr Kind kind = Kind::tuple;

  std::vector<Value> items;
};

struct Dict {
  static constexpr Kind kind = Kind::dict;

  std::map<std::string, Value> entries;
};

// An instance of the class named by `tag`. A method takes the instance as its first argument.
struct Object {
  static constexpr Kind kind = Kind::object;

  std::string tag;
  std::map<std::string, Value> attributes = {};
  std::map<std::string, Value> methods = {};
};

struct Slice {
  static constexpr Kind kind = Kind::slice;

  Value start = None{};
  Value stop = None{};
  Value step = None{};
};

// An argument passed by name.
struct Keyword {
  static constexpr Kind kind = Kind::keyword;

  std::string name;
  Value value;
};

// What a variable holds before its first assignment.
struct Unassigned {
  static constexpr Kind kind = Kind::unassigned;
};

struct Ellipsis {
  static constexpr Kind kind = Kind::ellipsis;
};

// Stands where inference has no value to give. `Value::origin` says where that happened.
struct Fault {
  static constexpr Kind kind = Kind::fault;

  enum class Cause {
    dead_code,     // Never computed, so it joins with any other value to give that value.
    polymorphism,  // Used at types that no one specialisation covers.
  };

  Cause cause;
};

// The identity of a ref, without the right to read or write it.
struct RefKey {
  static constexpr Kind kind = Kind::ref_key;

  std::string key = {};  // Empty if it could be any.
};

// A value tagged for differentiation.
struct Tagged {
  static constexpr Kind kind = Kind::tagged;

  Value primal;
};

}  // namespace tenon::abstract
