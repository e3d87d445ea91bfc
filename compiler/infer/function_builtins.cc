// Builtins that take functions.
#include "compiler/infer/builtins.h"
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"

namespace tenon::compiler {
namespace {

Interpreter::Pair pair_of(const Term& term, std::string_view what) {
  const Terms items = unpack(term, 2, what);
  return {items[0], items[1]};
}

Term looped(const Invocation& call) {
  return call.interpreter.loop(
      call.given(2) ? call[2] : bool_term(true), call[1], [&](const Term& state) {
        return pair_of(call.interpreter.call(call[0], {state}), "(go, state) from the body");
      });
}

Term scanned(const Invocation& call) {
  const auto body = [&](const Term& state, const Term& slice) {
    return pair_of(call.interpreter.call(call[0], {state, slice}), "(state, slice) from the body");
  };
  const auto length = call.given(3) ? std::optional(to_size(call[3])) : std::nullopt;
  const bool reverse = call.given(4) && to_integer(call[4]);
  const auto [state, slices] =
      call.interpreter.scan(length, call[1], call.given(2) ? call[2] : Term(), reverse, body);
  return tuple_term({state, slices});
}

// Applies a function to the matching items of tuples, however deeply they nest.
Term map_tuples(Interpreter& interpreter, const Term& function, const Terms& trees) {
  if (trees.empty() || !trees[0].is<abstract::Tuple>()) return interpreter.call(function, trees);
  const size_t count = children_of(trees[0].known).size();
  std::vector<Terms> columns(count);
  for (const Term& tree : trees) {
    const Terms items = unpack(tree, count, fmt::format("a tuple of {}", count));
    for (size_t i = 0; i < count; ++i) columns[i].push_back(items[i]);
  }
  Terms results;
  for (const Terms& column : columns) results.push_back(map_tuples(interpreter, function, column));
  return tuple_term(results);
}

constexpr Builtin kFunctionBuiltins[] = {
    {"loop", "body initial go?", looped},
    {"scan", "body initial over? length? reverse?", scanned},
    {"map", "function trees*",
     [](const Invocation& call) {
       return map_tuples(call.interpreter, call[0], parts_of(call[1]));
     }},
    {"partial", "function arguments*",
     [](const Invocation& call) { return partial_term(call[0], parts_of(call[1])); }},
};

}  // namespace

std::span<const Builtin> function_builtins() { return kFunctionBuiltins; }

}  // namespace tenon::compiler
