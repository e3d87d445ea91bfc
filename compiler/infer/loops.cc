// Loops. The IR's own loops widen sizes; this file settles what the IR has no type for: which parts
// of the state pass at run time, and the dtypes and shapes of those that start as literals.
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/infer/patterns.h"
#include "compiler/ops/control.h"

namespace tenon::compiler {
namespace {

// Thrown by a body to have the loop built again.
struct Widened {
  Type pattern;
};

// Calls `build` with the state's pattern and first values until no body widens the pattern.
template <class Build>
auto settle_state(Builder& builder, Term initial, Build build) {
  for (Type pattern = loosened(initial.known);;) {
    initial = instantiate(pattern, flatten(builder, pattern, initial));
    try {
      return build(initial);
    } catch (const Widened& widened) {
      pattern = widened.pattern;
    }
  }
}

Values next_state(Builder& builder, const Term& current, const Term& next) {
  const Type pattern = widen_pattern(current.known, next.known, Stretch::kYes, "the loop's state");
  if (outline(pattern) != outline(current.known)) throw Widened{pattern};
  return flatten(builder, pattern, next);
}

// Every number in it as a tensor of a settled dtype.
Term as_tensors(Builder& builder, const Term& term) {
  return map_terms(term, [&](const Term& each) { return term_of(to_tensor(builder, each)); });
}

void append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

Term Interpreter::loop(const Term& go, const Term& initial,
                       const std::function<Pair(const Term&)>& body) {
  const Value predicate = to_predicate(builder(), go);
  return settle_state(builder(), initial, [&](const Term& first) {
    const auto iteration = [&](const Values& parameters) {
      const Term current = instantiate(first.known, parameters);
      Values results;
      try {
        in_region([&] {
          const Pair next = body(current);
          results = {to_predicate(builder(), next.first)};
          append(results, next_state(builder(), current, next.second));
        });
      } catch (const Diverges&) {
        results = {predicate};
        append(results, parameters);
      }
      return results;
    };
    return instantiate(first.known, while_loop(predicate, first.leaves, iteration));
  });
}

Interpreter::Pair Interpreter::scan(std::optional<Dim> length, const Term& initial,
                                    const Term& over, bool reverse,
                                    const std::function<Pair(const Term&, const Term&)>& body) {
  const Term sequences = as_tensors(builder(), over);
  if (!length && sequences.leaves.empty()) fail("scan needs a length, or a tensor to run over");
  if (!length) length = sequences.leaves[0].dim(0);
  return settle_state(builder(), initial, [&](const Term& first) {
    const size_t carried = first.leaves.size();
    Type slices;
    const auto iteration = [&](const Values& parameters) {
      const Term current = instantiate(first.known, parameters);
      Values results;
      in_region([&] {
        const Pair next =
            body(current, instantiate(sequences.known, std::span(parameters).subspan(carried)));
        results = next_state(builder(), current, next.first);
        const Term slice = as_tensors(builder(), next.second);
        slices = slice.known;
        append(results, slice.leaves);
      });
      return results;
    };
    const Values results =
        compiler::scan(builder(), *length, first.leaves, sequences.leaves, reverse, iteration);
    return Pair(instantiate(first.known, results),
                instantiate(slices, std::span(results).subspan(carried)));
  });
}

void Interpreter::run_while(const Expression& statement) {
  const Term go = evaluate(statement[0]);
  const Term before = variables_changed_by(statement);
  const Term after = guarded(statement.place, [&] {
    move_to(statement.place);
    return loop(go, before, [&](const Term& state) {
      set_variables(state);
      evaluate(statement[1], false);
      const Term again = evaluate(statement[0]);
      return Pair(again, current_values(before));
    });
  });
  after.is<abstract::Fault>() ? abandon_variables(before) : set_variables(after);
}

void Interpreter::run_for(const Expression& statement) {
  const Term over = evaluate(statement[1]);
  for (const std::string& name : pattern_names(statement[0])) {
    if (!frame_->variables.contains(name)) continue;
    fail("{} is already a variable here\n  give the loop another name", name);
  }
  const Term before = variables_changed_by(statement[2]);
  const auto iterate = [&](const Term& item) {
    const LocalVariables locals(*frame_);
    bind(statement[0], item);
    evaluate(statement[2], false);
    return current_values(before);
  };
  const Term after = guarded(statement.place, [&] {
    move_to(statement.place);
    if (!over.is<abstract::Tuple>()) {
      if (!is_number(over.known) || number_type(over.known).rank() == 0) {
        fail_expected("a tuple, or a tensor such as range(n), to run over", over);
      }
      return scan({}, before, over, false,
                  [&](const Term& state, const Term& item) {
                    set_variables(state);
                    try {
                      return Pair(iterate(item), Term());
                    } catch (const Diverges&) {
                      return Pair(state, Term());
                    }
                  })
          .first;
    }
    for (const Term& item : parts_of(over)) {
      move_to(statement.place);
      iterate(item);
    }
    return current_values(before);
  });
  after.is<abstract::Fault>() ? abandon_variables(before) : set_variables(after);
}

}  // namespace tenon::compiler
