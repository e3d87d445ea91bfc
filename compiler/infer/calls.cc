// Closures and calls. A call is specialised where it stands, so one function may have other types,
// and run other branches, at each call site.
#include <algorithm>

#include "compiler/infer/arguments.h"
#include "compiler/infer/builtins.h"
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"

namespace tenon::compiler {
namespace {

using abstract::Closure;

const Closure& closure_in(const Term& term) {
  return std::get<Closure>(term.known.as<abstract::Function>().form);
}

bool holds_ref(Value leaf) { return leaf.type().is<abstract::Ref>(); }

// The refs that a function is given itself, and not inside another function.
void collect_refs(const Term& term, ValueIds& refs) {
  if (term.is<abstract::Ref>()) return refs.push_back(term.leaves[0].id);
  if (term.is<abstract::Function>() || std::ranges::none_of(term.leaves, holds_ref)) return;
  for (const Term& part : parts_of(term)) collect_refs(part, refs);
}

std::string_view called(const Expression& function) {
  return function.text.empty() ? std::string_view("fn") : function.text;
}

Arguments match(const Expression& function, const Terms& given) {
  std::vector<Parameter> parameters;
  for (const Expression& parameter : function[0].parts) {
    const Expression& target = without_type(without_default(parameter));
    parameters.push_back({target.is(Syntax::kName) ? std::string_view(target.text) : "(...)",
                          parameter.is(Syntax::kAssign)});
  }
  return {called(function), parameters, given};
}

}  // namespace

const Names& Interpreter::free_names_of(const Expression& function) {
  const auto [entry, is_new] = free_names_.try_emplace(&function);
  if (is_new) entry->second = free_names(function);
  return entry->second;
}

Term Interpreter::make_closure(const Expression& function) {
  Closure closure{function.text, reinterpret_cast<uintptr_t>(&function)};
  Values leaves;
  for (const std::string& name : free_names_of(function)) {
    const auto found = frame_->variables.find(name);
    if (found == frame_->variables.end()) continue;
    closure.context.emplace(name, found->second.known);
    leaves.insert(leaves.end(), found->second.leaves.begin(), found->second.leaves.end());
  }
  return {abstract::Function{std::move(closure)}, std::move(leaves)};
}

Term Interpreter::make_native(std::string_view name, Native function) {
  const std::string key = fmt::format("{} {}", name, natives_.size() + 1);
  natives_.emplace(key, std::move(function));
  return primitive_term(key);
}

void Interpreter::in_region(const std::function<void()>& build, bool isolated) {
  if (memos_.size() > kMaxNesting) {
    stop(fmt::format("branches and loops nest deeper than the limit of {}", kMaxNesting));
  }
  const Pushed memo(memos_, {isolated});
  const Scoped place(place_, place_);
  build();
  move_to(place.old());
}

const Term* Interpreter::find_memo(const Term& key) const {
  const auto is_constant = [](Value leaf) { return leaf.constant(); };
  bool is_visible = true;
  for (auto memo = memos_.rbegin(); memo != memos_.rend(); ++memo) {
    const auto found = memo->results.find(key);
    if (found != memo->results.end()) {
      if (is_visible || std::ranges::all_of(found->second.leaves, is_constant))
        return &found->second;
    }
    is_visible &= !memo->isolated;
  }
  return nullptr;
}

Term Interpreter::call(const Term& callee, const Terms& arguments) {
  if (callee.is<abstract::Type>()) {
    const Arguments given(to_text(callee), parameters_in("x"), arguments);
    return term_of(to_tensor(builder(), given[0], to_dtype(callee)));
  }
  if (!callee.is<abstract::Function>()) fail_expected("a function", callee);
  const auto& form = callee.known.as<abstract::Function>().form;
  if (const auto* primitive = std::get_if<abstract::Primitive>(&form)) {
    const auto native = natives_.find(primitive->name);
    return native != natives_.end() ? native->second(arguments)
                                    : call_builtin(*this, primitive->name, arguments);
  }
  if (const auto* transformed = std::get_if<abstract::Transformed>(&form)) {
    return call_transformed(*this, transformed->transform, parts_of(callee), arguments);
  }
  Terms all = std::holds_alternative<Closure>(form) ? Terms{callee} : parts_of(callee);
  all.insert(all.end(), arguments.begin(), arguments.end());
  if (const Closure* closure = std::get_if<Closure>(&form)) {
    return call_closure(*reinterpret_cast<const Expression*>(closure->code), tuple_term(all));
  }
  return call(all[0], {all.begin() + 1, all.end()});
}

Term Interpreter::call_closure(const Expression& function, const Term& key) {
  const bool takes_refs = std::ranges::any_of(key.leaves, holds_ref);
  if (const Term* known = takes_refs ? nullptr : find_memo(key)) return *known;
  const int64_t start = clock_;
  std::optional<Term> result = call_at_run_time(function, key);
  if (!result) result = inline_call(function, key);
  check_refs(key, *result, start);
  if (!takes_refs && last_outside_effect_ <= start) memos_.back().results.emplace(key, *result);
  return *result;
}

Term Interpreter::inline_call(const Expression& function, const Term& key) {
  const Terms parts = parts_of(key);
  const Arguments arguments = match(function, {parts.begin() + 1, parts.end()});
  const Pushed site(calls_, {&function, place_, key.known, memos_.size()});
  const Scoped place(place_, place_);
  Frame callee;
  const Scoped frame(frame_, &callee);

  const Terms context = parts_of(parts[0]);
  auto captured = context.begin();
  for (const auto& entry : closure_in(parts[0]).context) set_variable(entry.first, *captured++);
  if (!function.text.empty()) set_variable(function.text, parts[0]);
  for (size_t i = 0; i < function[0].parts.size(); ++i) {
    const Term* given = arguments.find(i);
    bind(without_default(function[0][i]), given ? *given : evaluate(function[0][i][1]));
  }
  return evaluate_body(function);
}

Term Interpreter::evaluate_body(const Expression& function) {
  if (function.parts.size() == 2) return evaluate(function[1]);
  Frame signature = *frame_;  // The result's type means the sizes as they were at the call.
  const Term result = evaluate(function[1]);
  const Scoped frame(frame_, &signature);
  return guarded(function[2].place, [&] {
    move_to(function[2].place);
    return conform(function[2], result);
  });
}

void Interpreter::check_refs(const Term& key, const Term& result, int64_t start) const {
  for (const Value& leaf : result.leaves) {
    if (!holds_ref(leaf) || std::ranges::count(key.leaves, leaf)) continue;
    fail("a ref escapes from the function that made it\n  freeze it, and return that");
  }
  if (std::ranges::none_of(key.leaves, holds_ref)) return;
  const Terms parts = parts_of(key);
  ValueIds passed, captured;
  for (const Term& argument : parts) collect_refs(argument, passed);
  for (const Term& variable : parts_of(parts[0])) collect_refs(variable, captured);
  for (const ValueId ref : passed) {
    const auto written = last_writes_.find(ref);
    if (written == last_writes_.end() || written->second <= start) continue;
    if (std::ranges::count(passed, ref) + std::ranges::count(captured, ref) == 1) continue;
    fail("a ref is passed twice to {}, which writes it\n  pass it once, or pass a copy",
         closure_in(parts[0]).name.empty() ? "a function" : closure_in(parts[0]).name);
  }
}

}  // namespace tenon::compiler
