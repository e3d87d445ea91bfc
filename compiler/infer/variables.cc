// Names: reading them, assigning them, and writing to the refs that they hold.
#include <algorithm>

#include "compiler/infer/builtins.h"
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/infer/operators.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"

namespace tenon::compiler {

std::optional<Term> Interpreter::find_variable(const std::string& name) {
  const auto local = frame_->variables.find(name);
  if (local != frame_->variables.end()) return local->second;
  const auto global = definitions_.find(name);
  if (global != definitions_.end()) return evaluate_definition(*global->second);
  return std::nullopt;
}

// A tensor does not hide a function from a call, so `shape = shape(x)` leaves `shape(y)` working.
Term Interpreter::look_up(const std::string& name, bool is_callee) {
  const std::optional<Term> variable = find_variable(name);
  if (variable && (!is_callee || is_callable(variable->known))) return *variable;
  const auto global = definitions_.find(name);
  if (global != definitions_.end() && global->second->is(Syntax::kFunction)) {
    return evaluate_definition(*global->second);
  }
  if (const std::optional<DType> dtype = abstract::parse_dtype(name))
    return {abstract::Type{dtype}};
  if (is_builtin(name) || builder().environment().find_custom(name)) return primitive_term(name);
  if (variable) return *variable;
  if (name.find('.') != name.npos && is_callee) {
    fail("no plugin defines the operation {}\n  add its folder to TENON_PLUGIN_PATH", name);
  }
  if (is_callee) fail("there is no function {}", name);
  fail("{} is not defined here", name);
}

// A top-level value is computed again inside a function of the IR, which sees only constants.
Term Interpreter::evaluate_definition(const Expression& definition) {
  Frame empty;
  const Scoped frame(frame_, &empty);
  if (definition.is(Syntax::kFunction)) return make_closure(definition);

  const Expression& target = without_type(definition[0]);
  const Term key{abstract::Text{target.text}};
  if (const Term* known = find_memo(key)) return *known;
  if (std::ranges::count(open_definitions_, &definition)) {
    fail("{} is defined in terms of itself", target.text);
  }
  const Pushed open(open_definitions_, &definition);
  const Scoped label(label_, std::string());
  const Scoped place(place_, place_);
  evaluate(definition);
  Term value = empty.variables.at(target.text);
  if (std::ranges::any_of(value.leaves,
                          [](Value leaf) { return leaf.type().is<abstract::Ref>(); })) {
    report(definition.place,
           "a ref cannot be made at the top level\n  make it a parameter of main");
    value = fault_term();
  }
  return memos_.back().results[key] = value;
}

void Interpreter::set_variable(const std::string& name, Term value) {
  if (const std::optional<Dim> size = literal_size(value)) {
    const Dim named = builder().bounded(*size);
    if (named != *size) value = integer_term(named);
  }
  if (frame_->variables.insert_or_assign(name, std::move(value)).second) {
    frame_->introduced.push_back(name);
  }
}

Interpreter::LocalVariables::~LocalVariables() {
  for (; frame_.introduced.size() > count_; frame_.introduced.pop_back()) {
    frame_.variables.erase(frame_.introduced.back());
  }
}

void Interpreter::assign(const Expression& statement) {
  const Expression& target = statement[0];
  Term value = evaluate(statement[1]);
  const auto held = frame_->variables.find(target.text);
  if (target.is(Syntax::kName) && held != frame_->variables.end() &&
      held->second.is<abstract::Ref>() && is_number(value.known)) {
    fail(
        "{0} is a ref, and this would leave its contents as they are\n  write {0}[...] {1} to "
        "change them",
        target.text, statement.text);
  }
  if (statement.text == "=") return bind(target, value);
  const std::string infix = statement.text.substr(0, 1);
  if (target.is(Syntax::kChain)) return write_ref(target, value, infix);
  bind(target, guarded(statement.place, [&] {
         const Term old = evaluate(target);
         move_to(statement.place);
         return apply_infix(builder(), infix, old, value);
       }));
}

void Interpreter::bind(const Expression& pattern, const Term& value) {
  if (pattern.is(Syntax::kName)) {
    if (is_leaf(value.known) && value.leaves[0].producer()) {
      builder().set_name(value.leaves[0], pattern.text);
    }
    set_variable(pattern.text, value);
  } else if (pattern.is(Syntax::kTyped)) {
    const Term checked = guarded(pattern[1].place, [&] {
      move_to(pattern[1].place);
      return conform(pattern[1], value);
    });
    if (checked.is<abstract::Fault>()) {
      for_each_new_size(pattern[1], [&](const std::string& name) { set_variable(name, checked); });
    }
    bind(pattern[0], checked);
  } else if (pattern.is(Syntax::kTuple)) {
    const size_t count = pattern.parts.size();
    Terms items(count, fault_term());
    guarded(pattern.place, [&] {
      items = unpack(value, count, fmt::format("a tuple of {}", count));
      return Term();
    });
    for (size_t i = 0; i < count; ++i) bind(pattern[i], items[i]);
  } else {
    write_ref(pattern, value, "");
  }
}

void Interpreter::write_ref(const Expression& target, const Term& value, const std::string& infix) {
  const Expression& step = target.parts.back();
  guarded(step.place, [&] {
    const Term holder = evaluate_chain(target, target.parts.size() - 1);
    const Terms positions = evaluate_parts(step);
    if (is_number(holder.known)) {
      fail("a tensor cannot be changed\n  put it in a ref first: r = ref(x)");
    }
    const Value ref = to_ref(holder);
    move_to(step.place);
    const Subscripts part = to_subscripts(builder(), positions);
    const Term changed = infix == "*" || infix == "/"
                             ? apply_infix(builder(), infix, term_of(ref_get(ref, part)), value)
                             : value;
    const Value written = to_tensor_like(builder(), changed, contents(ref).dtype());
    (infix == "+" || infix == "-" ? ref_add : ref_set)(ref, infix == "-" ? -written : written,
                                                       part);
    note_write(ref);
    return Term();
  });
}

Term Interpreter::variables_changed_by(const Expression& statement) {
  std::map<std::string, Term> variables;
  for (const std::string& name : assigned_names(statement)) {
    const auto global = definitions_.find(name);
    const bool is_function = global != definitions_.end() && global->second->is(Syntax::kFunction);
    if (is_function && !frame_->variables.contains(name)) continue;
    if (const std::optional<Term> value = find_variable(name)) {
      set_variable(name, variables[name] = *value);
    }
  }
  return dict_term(variables);
}

Term Interpreter::current_values(const Term& variables) {
  std::map<std::string, Term> values;
  for (const auto& entry : variables.known.as<abstract::Dict>().entries) {
    values.emplace(entry.first, frame_->variables.at(entry.first));
  }
  return dict_term(values);
}

void Interpreter::set_variables(const Term& variables) {
  const Terms values = parts_of(variables);
  auto next = values.begin();
  for (const auto& entry : variables.known.as<abstract::Dict>().entries) {
    set_variable(entry.first, *next++);
  }
}

void Interpreter::abandon_variables(const Term& variables) {
  set_variables(with_parts(variables.known, Terms(parts_of(variables).size(), fault_term())));
}

}  // namespace tenon::compiler
