// The functions that every program has.
#pragma once

#include "compiler/infer/arguments.h"

namespace tenon::compiler {

class Interpreter;
struct Operation;

struct Invocation : Arguments {
  Interpreter& interpreter;
  Builder& builder;
};

struct Builtin {
  std::string_view name;
  std::string_view parameters;  // As `parameters_in` reads them.
  Term (*apply)(const Invocation&);
};

// Each is defined in the file of its name.
std::span<const Builtin> tensor_builtins();
std::span<const Builtin> function_builtins();
std::span<const Builtin> transform_builtins();

// What joining two functions gives. It takes a condition, the two functions, and their arguments.
inline constexpr char kChoice[] = "either";

// A builtin, or else an operation of the IR or of a plugin.
Term call_builtin(Interpreter& interpreter, const std::string& name, const Terms& arguments);

// An operation of the IR: its operands, and then its attributes, in order or by keyword.
Term call_operation(Interpreter& interpreter, const Operation& op, const Terms& arguments);

// Calls what a transform gave. `parts` are the function and the transform's options.
Term call_transformed(Interpreter& interpreter, const std::string& transform, const Terms& parts,
                      const Terms& arguments);

}  // namespace tenon::compiler
