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
  static constexpr Kind kind = Kind::kNothing;
};

// The top: any value of any kind.
struct Anything {
  static constexpr Kind kind = Kind::kAnything;
};

// A number of the host language. An integer may be symbolic, as a tensor's size is.
struct Scalar {
  static constexpr Kind kind = Kind::kScalar;
  using Constant = std::variant<std::monostate, bool, Dim, double>;

  DType dtype;
  Constant constant = {};  // Compared bit for bit: NaN equals itself, and -0.0 is not 0.0.
  bool is_weak = false;
};

// A string of the host language.
struct Text {
  static constexpr Kind kind = Kind::kText;

  std::optional<std::string> text = std::nullopt;
};

// A dtype used as a value.
struct Type {
  static constexpr Kind kind = Kind::kType;

  std::optional<DType> dtype = std::nullopt;
};

struct Tuple {
  static constexpr Kind kind = Kind::kTuple;

  std::vector<Value> items;
};

struct Dict {
  static constexpr Kind kind = Kind::kDict;

  std::map<std::string, Value> entries;
};

// An instance of the class named by `tag`. A method takes the instance as its first argument.
struct Object {
  static constexpr Kind kind = Kind::kObject;

  std::string tag;
  std::map<std::string, Value> attributes = {};
  std::map<std::string, Value> methods = {};
};

struct Slice {
  static constexpr Kind kind = Kind::kSlice;

  Value start = None{};
  Value stop = None{};
  Value step = None{};
};

// An argument passed by name.
struct Keyword {
  static constexpr Kind kind = Kind::kKeyword;

  std::string name;
  Value value;
};

// What a variable holds before its first assignment.
struct Unassigned {
  static constexpr Kind kind = Kind::kUnassigned;
};

struct Ellipsis {
  static constexpr Kind kind = Kind::kEllipsis;
};

// Stands where inference has no value to give. `Value::origin` says where that happened.
struct Fault {
  static constexpr Kind kind = Kind::kFault;

  enum class Cause {
    kDeadCode,      // Never computed, so it joins with any other value to give that value.
    kPolymorphism,  // Used at types that no one specialisation covers.
  };

  Cause cause;
};

// The identity of a ref, without the right to read or write it.
struct RefKey {
  static constexpr Kind kind = Kind::kRefKey;

  std::string key = {};  // Empty if it could be any.
};

// A value tagged for differentiation.
struct Tagged {
  static constexpr Kind kind = Kind::kTagged;

  Value primal;
};

}  // namespace tenon::abstract
