#include <algorithm>

#include "compiler/infer/interpreter.h"
#include "compiler/infer/operators.h"
#include "compiler/ir/stack.h"

namespace tenon::compiler {
namespace {

// Of expressions and calls together. It keeps the interpreter within 2 MB of stack.
constexpr int kMostDepth = 800;

Term list_term(const Terms& items) {
  for (const Term& item : items) {
    if (is_number(item.known)) continue;
    if (item.is<abstract::Fault>()) throw Abandoned();
    fail("brackets make a tensor, which cannot hold {}\n  use a tuple", describe(item.known));
  }
  Term all = tuple_term(items);
  all.known = abstract::List::of(children_of(all.known));
  return all;
}

}  // namespace

Term Interpreter::evaluate(const Expression& expression, bool is_used) {
  if (expression.is(Syntax::kLiteral)) return {expression.literal};
  const Scoped deeper(depth_, depth_ + 1);
  if (depth_ > kMostDepth) {
    stop(fmt::format("calls and expressions nest deeper than the limit of {}", kMostDepth));
  }
  if (is_stack_low()) stop(fmt::format("calls and expressions nest {}", kTooDeepForStack));
  return guarded(expression.place, [&] { return evaluate_form(expression, is_used); });
}

Terms Interpreter::evaluate_parts(const Expression& expression) {
  Terms terms;
  for (const Expression& part : expression.parts) terms.push_back(evaluate(part));
  return terms;
}

Term Interpreter::evaluate_form(const Expression& expression, bool is_used) {
  switch (expression.syntax) {
    case Syntax::kName:
      return look_up(expression.text, false);
    case Syntax::kTuple:
      return tuple_term(evaluate_parts(expression));
    case Syntax::kList:
      return list_term(evaluate_parts(expression));
    case Syntax::kSlice:
      return with_parts(abstract::Slice{}, evaluate_parts(expression));
    case Syntax::kKeyword:
      return with_parts(abstract::Keyword{expression.text}, evaluate_parts(expression));
    case Syntax::kPrefix: {
      const Term operand = evaluate(expression[0]);
      move_to(expression.place);
      return apply_prefix(builder(), expression.text, operand);
    }
    case Syntax::kFunction: {
      const Term closure = make_closure(expression);
      if (!expression.text.empty()) set_variable(expression.text, closure);
      return closure;
    }
    case Syntax::kIf:
      return evaluate_if(expression, is_used);
    case Syntax::kBlock:
      return evaluate_block(expression, is_used);
    case Syntax::kTyped: {
      const Term value = evaluate(expression[0]);
      move_to(expression.place);
      return conform(expression[1], value);
    }
    case Syntax::kChain:
      return evaluate_chain(expression, expression.parts.size());
    case Syntax::kLabelled: {
      const Scoped label(label_, expression.text);
      return evaluate(expression[0], is_used);
    }
    case Syntax::kAssign:
      assign(expression);
      return {};
    case Syntax::kWhile:
      run_while(expression);
      return {};
    case Syntax::kFor:
      run_for(expression);
      return {};
    default:
      fail("expected a value");
  }
}

Term Interpreter::evaluate_chain(const Expression& chain, size_t end) {
  const Expression& first = chain[0];
  size_t next = 1;
  Term value;
  // The dots in the name of a plugin's operation look like method calls.
  if (first.is(Syntax::kName) && !builder().environment().custom_operations.empty()) {
    std::string name = first.text;
    for (size_t i = 1; i < end && chain[i].is(Syntax::kMethod); ++i) {
      name += '.' + chain[i].text;
      if (builder().environment().find_custom(name)) {
        value = guarded(chain[i].place, [&] {
          const Terms arguments = evaluate_parts(chain[i]);
          move_to(chain[i].place);
          return call(primitive_term(name), arguments);
        });
        next = i + 1;
      }
      if (!chain[i].parts.empty() || name.size() > 256) break;
    }
  }
  if (next == 1) {
    const bool is_called = first.is(Syntax::kName) && end > 1 && chain[1].is(Syntax::kCall);
    value = is_called ? guarded(first.place, [&] { return look_up(first.text, true); })
                      : evaluate(first);
  }
  for (; next < end; ++next) {
    value = guarded(chain[next].place, [&] { return apply_step(value, chain[next]); });
  }
  return value;
}

Term Interpreter::apply_step(const Term& operand, const Expression& step) {
  Terms arguments = evaluate_parts(step);
  if (operand.is<abstract::Fault>()) throw Abandoned();
  const Term method = step.is(Syntax::kMethod) ? look_up(step.text, true) : Term();
  move_to(step.place);
  if (step.is(Syntax::kInfix)) return apply_infix(builder(), step.text, operand, arguments[0]);
  if (step.is(Syntax::kIndex)) return apply_index(builder(), operand, arguments);
  if (step.is(Syntax::kCall)) return call(operand, arguments);
  arguments.insert(arguments.begin(), operand);
  return call(method, arguments);
}

Term Interpreter::evaluate_block(const Expression& block, bool is_used) {
  const LocalVariables locals(*frame_);
  Term last;
  for (const Expression& statement : block.parts) {
    last = evaluate(statement, is_used && &statement == &block.parts.back());
  }
  return is_used ? last : Term();
}

}  // namespace tenon::compiler
