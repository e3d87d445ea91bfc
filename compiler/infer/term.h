// What the interpreter computes with.
#pragma once

#include <map>
#include <span>

#include "compiler/ir/builder.h"
#include "tenon/abstract/function.h"
#include "tenon/abstract/kinds.h"

namespace tenon::compiler {

// What is known of a value now, and the parts of it that exist only when the program runs.
struct Term {
  Type known = abstract::None{};
  Values leaves;  // One for each tensor, ref and run-time list within `known`, in order.

  template <class Kind>
  bool is() const {
    return known.is<Kind>();
  }
  bool operator==(const Term&) const = default;
};
using Terms = std::vector<Term>;

struct TermHash {
  size_t operator()(const Term& term) const;
};

// Thrown on meeting the result of a fault that has already been reported.
struct Abandoned {};

Term term_of(Value value);
Term integer_term(const Dim& value);
Term real_term(double value);
Term bool_term(bool value);
Term sizes_term(const Shape& sizes);
Term tuple_term(const Terms& items);
Term dict_term(const std::map<std::string, Term>& entries);
Term primitive_term(std::string name);
Term partial_term(const Term& function, const Terms& arguments);
// Stands for the result of a fault, so that what depends on it is not reported too.
Term fault_term();

// A tensor, a ref or a run-time list.
bool is_leaf(const Type& known);
// A scalar, or a list written in brackets. It becomes a tensor once its dtype is settled.
bool is_literal(const Type& known);
bool is_number(const Type& known);  // A literal or a tensor.
bool is_callable(const Type& known);

// The values directly inside another: items, entries, a closure's context, bound arguments.
Types children_of(const Type& known);
Type with_children(const Type& known, Types children);
// Whether the two differ at most in their children.
bool same_structure(const Type& a, const Type& b);

Terms parts_of(const Term& term);
Term with_parts(const Type& known, const Terms& parts);
// The items of a tuple or of a list in brackets. Throws, with `what`, unless there are `count`.
Terms unpack(const Term& term, size_t count, std::string_view what);

// The same structure, with each literal and each leaf replaced.
Term map_terms(const Term& term, const std::function<Term(const Term&)>& replace);

// For messages.
std::string describe(const Type& known);
// Throws "expected `wanted`, but found...", or Abandoned for the result of a fault.
[[noreturn]] void fail_expected(std::string_view wanted, const Term& found);

}  // namespace tenon::compiler
