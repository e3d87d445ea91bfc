// A higher-order program, as the parser gives it to the interpreter.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/abstract/value.h"

namespace tenon::compiler {

// Both count from 1, and the column counts characters.
struct Place {
  int line = 1;
  int column = 1;

  auto operator<=>(const Place&) const = default;
};

// Each comment lists the `parts`, and says what `text` is.
enum class Syntax {
  kLiteral,   // None. The value is `literal`, which is Anything for the size `?`.
  kName,      // None. The name.
  kTuple,     // The items.
  kList,      // The items.
  kSlice,     // Start, stop, step.
  kKeyword,   // The value. The keyword.
  kPrefix,    // The operand. The operator.
  kFunction,  // A tuple of parameters, the body, and perhaps the result's type. Its name, if any.
  kIf,        // The condition, a block, and perhaps what follows `else`.
  kBlock,     // The statements.
  kType,      // The sizes, or the type inside. A dtype, "ref", "list", "optional" or "nothing".
  kTyped,     // A pattern and its type.

  // An operand, and then steps that are applied to it in turn. So a long sum is wide, not deep.
  kChain,
  kInfix,   // The right operand. The operator.
  kCall,    // The arguments.
  kMethod,  // The arguments after the first. The function's name.
  kIndex,   // The subscripts.

  kAssign,    // A pattern and its value, or a parameter and its default. "=", "+=" or such.
  kWhile,     // The condition and a block.
  kFor,       // A pattern, what it runs over, and a block.
  kLabelled,  // A statement. The label of its operations.
};

struct Expression {
  Syntax syntax = Syntax::kLiteral;
  Place place;
  std::string text;
  std::vector<Expression> parts;
  abstract::Value literal;

  bool is(Syntax other) const { return syntax == other; }
  const Expression& operator[](size_t i) const { return parts[i]; }
};

inline const Expression& without_default(const Expression& parameter) {
  return parameter.is(Syntax::kAssign) ? parameter[0] : parameter;
}

inline const Expression& without_type(const Expression& pattern) {
  return pattern.is(Syntax::kTyped) ? pattern[0] : pattern;
}

struct Source {
  std::string path;
  std::string_view text;

  // "path:line:column"
  std::string locate(Place place) const;
  // The place and the message's first line, the source line with a caret, and the other lines.
  std::string describe(Place place, std::string_view message) const;
};

}  // namespace tenon::compiler
