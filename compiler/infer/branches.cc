// A branch on a run-time condition builds both sides, and joins what they give.
#include <algorithm>
#include <unordered_set>

#include "compiler/infer/builtins.h"
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/infer/patterns.h"
#include "compiler/ops/lists.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/table.h"
#include "compiler/ops/types.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

// One side, whose block has no results until the other side is known too.
struct Side {
  Block block;
  std::optional<Term> result;  // Nothing, if it ends in a call that is not yet known to return.
  // Literals that depend on sizes or tensors, which may exist only in the block.
  std::unordered_map<Term, Value, TermHash> tensors;
};

void note_literals(Builder& builder, const Term& term, Side& side) {
  if (!is_literal(term.known)) {
    for (const Term& part : parts_of(term)) note_literals(builder, part, side);
  } else if (!term.leaves.empty() || !is_constant(term.known)) {
    side.tensors.emplace(term, to_tensor(builder, term));
  }
}

// A term with the types of one from a block that is gone. Its node stands in for a branch.
Term assume(Builder& builder, const Term& term) {
  return map_terms(term, [&](const Term& each) {
    if (each.is<abstract::Ref>() || (each.leaves.empty() && is_constant(each.known))) return each;
    const Type type = is_literal(each.known) ? Type(number_type(each.known)) : each.known;
    const Value value = builder.emit({&kCond}, {visible_type(builder, type)})[0];
    return instantiate(type, {&value, 1});
  });
}

class Joiner {
 public:
  Joiner(Builder& builder, Value condition, Side& then, Side& otherwise)
      : builder_(builder), condition_(condition), sides_{&then, &otherwise} {}

  // Emits the node, and returns what the two sides have in common.
  Term finish() {
    Term joined = join(*sides_[0]->result, *sides_[1]->result, "the result of the if");
    const Values results = builder_.emit(
        {&kCond, {condition_.id}, {}, {std::move(sides_[0]->block), std::move(sides_[1]->block)}},
        types_);
    for (Value& leaf : joined.leaves) {
      if (!leaf.builder) leaf = results[leaf.id];
    }
    return instantiate(joined.known, joined.leaves);
  }

 private:
  // A leaf without a builder stands for the node's result of that number.
  Term join(const Term& a, const Term& b, const std::string& what) {
    if (a == b) return a;
    if (a.is<abstract::Fault>() || b.is<abstract::Fault>()) return fault_term();
    if (is_leaf(a.known) && is_leaf(b.known) && !is_weak(a.known) && !is_weak(b.known)) {
      return add_result(a.leaves[0], b.leaves[0], false, what);
    }
    if (is_number(a.known) && is_number(b.known)) {
      const Type pattern = widen_pattern(loosened(a.known), loosened(b.known), Stretch::kYes, what);
      return add_result(tensor_from(0, a, pattern), tensor_from(1, b, pattern), is_weak(pattern),
                        what);
    }
    if (is_callable(a.known) && is_callable(b.known)) {
      const Term first = join(a, stand_in(0, a), what), second = join(stand_in(1, b), b, what);
      return partial_term(primitive_term(kChoice), {term_of(condition_), first, second});
    }
    if (!same_structure(a.known, b.known)) widen_pattern(a.known, b.known, Stretch::kYes, what);
    Terms parts = parts_of(a);
    const Terms others = parts_of(b);
    std::vector<std::string> names(parts.size(), what);
    if (const auto* variables = a.known.get_if<abstract::Dict>()) {
      std::ranges::transform(variables->entries, names.begin(), [](auto& v) { return v.first; });
    }
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = join(parts[i], others[i], names[i]);
    return with_parts(a.known, parts);
  }

  Term add_result(Value a, Value b, bool weak, const std::string& what) {
    types_.push_back(
        merge_types(visible_type(builder_, a.type()), visible_type(builder_, b.type()), what));
    sides_[0]->block.results.push_back(a.id);
    sides_[1]->block.results.push_back(b.id);
    return {with_weak(types_.back(), weak), {{nullptr, static_cast<ValueId>(types_.size() - 1)}}};
  }

  // A constant is made outside the block. A value from inside can only be converted there.
  Value tensor_from(int side, const Term& number, const Type& pattern) {
    const auto& tensors = sides_[side]->tensors;
    const auto noted = tensors.find(number);
    if (noted == tensors.end() && number.leaves.empty()) {
      return flatten(builder_, pattern, number)[0];
    }
    const Value value = noted == tensors.end() ? number.leaves[0] : noted->second;
    if (!is_local(side, value)) return flatten(builder_, pattern, term_of(value))[0];
    const DType dtype = pattern.as<abstract::Tensor>().dtype();
    if (value.dtype() == dtype) return value;
    fail("one branch gives {}, and the other {}\n  convert one of them", name(value.dtype()),
         name(dtype));
  }

  bool is_local(int side, Value value) {
    std::unordered_set<ValueId>& made = locals_[side];
    if (made.empty()) {
      for (const Node& node : sides_[side]->block.nodes) {
        made.insert(node.results.begin(), node.results.end());
      }
    }
    return made.contains(value.id);
  }

  // A function from one side, as the other side passes it on: with zeros for what it captured
  // there.
  Term stand_in(int side, const Term& function) {
    return map_terms(function, [&](const Term& each) {
      const auto noted = sides_[side]->tensors.find(each);
      if (is_literal(each.known) && noted == sides_[side]->tensors.end()) return each;
      const Value value = is_literal(each.known) ? noted->second : each.leaves[0];
      if (!is_local(side, value)) return each;
      if (value.type().is<abstract::Ref>()) fail("a ref escapes from the branch that made it");
      if (value.type().is<abstract::List>()) return term_of(list_empty(builder_, Type()));
      Shape shape = value.shape();
      for (Dim& dim : shape) dim = builder_.in_scope(dim) ? dim : 0;
      const Value zeros = full(builder_, shape, 0, value.dtype());
      return Term{with_weak(zeros.type(), is_weak(each.known)), {zeros}};
    });
  }

  Builder& builder_;
  Value condition_;
  Side* sides_[2];
  std::unordered_set<ValueId> locals_[2];
  Types types_;
};

}  // namespace

Term Interpreter::branch(const Term& condition, const std::function<Term()>& then,
                         const std::function<Term()>& otherwise) {
  const Value predicate = to_predicate(builder(), condition);
  if (const std::optional<double> known = known_scalar(predicate)) {
    return *known != 0 ? then() : otherwise();
  }
  Side sides[2];
  for (Side& side : sides) {
    const auto body = [&](const Values&) {
      side.result = (&side == sides ? then : otherwise)();
      note_literals(builder(), *side.result, side);
      return Values();
    };
    try {
      in_region([&] { side.block = builder().region({}, body); });
    } catch (const Diverges&) {
    }
  }
  // A pass in which a call diverges is thrown away, so its nodes never run.
  if (!sides[0].result && !sides[1].result) throw Diverges();
  if (!sides[0].result || !sides[1].result) {
    const Side& returned = sides[0].result ? sides[0] : sides[1];
    return assume(builder(), *returned.result);
  }
  return Joiner(builder(), predicate, sides[0], sides[1]).finish();
}

Term Interpreter::evaluate_if(const Expression& expression, bool is_used) {
  const Term condition = evaluate(expression[0]);
  const Term before = variables_changed_by(expression);
  const bool has_else = expression.parts.size() == 3;
  const auto side = [&](size_t position) {
    return [&, position] {
      set_variables(before);
      const bool exists = position < expression.parts.size();
      const Term value = exists ? evaluate(expression[position], is_used && has_else) : Term();
      return tuple_term({value, current_values(before)});
    };
  };
  const Term joined = guarded(expression.place, [&] {
    move_to(expression.place);
    return branch(condition, side(1), side(2));
  });
  if (joined.is<abstract::Fault>()) {
    abandon_variables(before);
    return joined;
  }
  const Terms parts = parts_of(joined);
  set_variables(parts[1]);
  return parts[0];
}

}  // namespace tenon::compiler
