// Functions as values.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tenon/abstract/value.h"

namespace tenon::abstract {

using Arguments = std::vector<Value>;

// For `std::unordered_map<Arguments, Result, ArgumentsHash>`.
struct ArgumentsHash {
  size_t operator()(const Arguments& arguments) const;
};

struct Primitive {
  std::string name;
};

// Code, with the context that it was made in.
struct Closure {
  std::string name;
  uint64_t code = 0;  // Chosen by the interpreter, to find the body.
  std::map<std::string, Value> context = {};
};

// Several functions, of which the arguments choose one.
struct Overloaded {
  struct Case {
    Arguments parameters;
    Value function;
  };

  // The first case whose parameters cover the arguments. Throws, listing the cases, if none does.
  const Value& select(const Arguments& arguments) const;

  std::string name;
  std::vector<Case> cases;
};

// A function with its leading arguments given.
struct Partial {
  Value function;
  Arguments arguments;
};

// The result of a transform such as "grad" or "vmap".
struct Transformed {
  std::string transform;
  Value function;
  Arguments options = {};
};

// A function known only by what it takes and gives.
struct Signature {
  Arguments parameters;
  Value result;
};

// One function: `Value relu = Function{Primitive{"relu"}};`
struct Function {
  static constexpr Kind kind = Kind::kFunction;

  std::variant<Primitive, Closure, Overloaded, Partial, Transformed, Signature> form;
};

// One of several functions, in no order; what joining different functions gives. As a Value, a set
// of one is that Function, and an empty set is Nothing.
struct FunctionSet {
  static constexpr Kind kind = Kind::kFunctionSet;

  std::vector<Value> members;
};

// Visits a function, or each member of a set. Throws for another kind.
void for_each_function(const Value& value, const std::function<void(const Function&)>& visit);

// The only function that the value can be. Throws, naming the candidates, if there are several.
const Function& unique_function(const Value& value);

}  // namespace tenon::abstract
