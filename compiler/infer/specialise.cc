// The top level: definitions, and the inputs and outputs of main.
#include <algorithm>

#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/ops/ops.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

Constant fallback_for(Builder& builder, const Type& type, const Term& given) {
  const Type& held = type.is<abstract::List>() ? type.as<abstract::List>().element : type;
  const abstract::Tensor wanted = abstract::tensor_of(held);
  Value value = to_tensor_like(builder, given, wanted.dtype());
  const auto is_fixed = [](const Dim& dim) { return dim.constant().has_value(); };
  if (value.rank() == 0 && std::ranges::all_of(wanted.shape(), is_fixed)) {
    value = broadcast(value, wanted.shape());
  }
  if (value.dtype() != wanted.dtype() ||
      !std::ranges::equal(value.shape(), wanted.shape(), std::not_fn(abstract::proves_different))) {
    fail("the default is {}, but the input is {}", value.tensor().str(), wanted.str());
  }
  if (!value.constant()) fail("the default must be a small constant, or a weight");
  return *value.constant();
}

// Where the text gives each output a name or a type.
std::vector<Output> declared_outputs(const Expression& main) {
  std::vector<Output> outputs;
  const auto each_of = [](const Expression& all) {
    return all.is(Syntax::kTuple) ? std::span(all.parts) : std::span(&all, 1);
  };
  if (!main[1].parts.empty()) {
    for (const Expression& item : each_of(main[1].parts.back())) {
      outputs.push_back({item.is(Syntax::kName) ? item.text : ""});
    }
  }
  if (main.parts.size() < 3) return outputs;
  const std::span<const Expression> types = each_of(main[2]);
  if (outputs.size() != types.size()) outputs.assign(types.size(), {});
  for (size_t i = 0; i < types.size(); ++i) {
    const bool is_named = types[i].is(Syntax::kKeyword);
    if (is_named) outputs[i].name = types[i].text;
    outputs[i].optional = (is_named ? types[i][0] : types[i]).text == "optional";
  }
  return outputs;
}

void collect_outputs(Builder& builder, const Term& term, Values& values) {
  if (term.is<abstract::Tuple>()) {
    for (const Term& part : parts_of(term)) collect_outputs(builder, part, values);
  } else if (term.is<abstract::Ref>()) {
    fail(
        "a ref cannot be returned, since it would escape\n  read it, or freeze it, and return "
        "that");
  } else if (!term.is<abstract::None>()) {
    values.push_back(to_leaf(builder, term));
  }
}

}  // namespace

Interpreter::Interpreter(const Module& module, const Environment& environment)
    : module_(module), builder_(environment), memos_(1) {}

void Interpreter::declare_definitions() {
  for (const Expression& definition : module_.definitions.parts) {
    const bool is_value = definition.is(Syntax::kAssign) && definition.text == "=" &&
                          without_type(definition[0]).is(Syntax::kName);
    if (!is_value && !(definition.is(Syntax::kFunction) && !definition.text.empty())) {
      report(definition.place, "the top level holds only `fn name(...) {...}` and `name = value`");
      continue;
    }
    const std::string& name = is_value ? without_type(definition[0]).text : definition.text;
    const auto [earlier, is_new] = definitions_.emplace(name, &definition);
    if (is_new) continue;
    report(definition.place,
           fmt::format("{} is already defined, on line {}", name, earlier->second->place.line));
  }
  const auto main = definitions_.find("main");
  if (main == definitions_.end() || !main->second->is(Syntax::kFunction)) {
    stop("there is no function main\n  add one: fn main(x: f32[n]) { ... }");
  }
}

void Interpreter::declare_inputs(const Expression& main) {
  for (const Expression& parameter : main[0].parts) {
    if (!without_default(parameter).is(Syntax::kTyped)) continue;
    for_each_new_size(without_default(parameter)[1], [&](const std::string& name) {
      set_variable(name, integer_term(builder().reserve_symbol(name)));
    });
  }
  for (const Expression& parameter : main[0].parts) {
    const Expression &pattern = without_default(parameter), &target = without_type(pattern);
    const Term input = guarded(target.place, [&] {
      if (!pattern.is(Syntax::kTyped) || !target.is(Syntax::kName)) {
        fail("each input of main needs a name and a type, such as x: f32[batch, 4]");
      }
      if (frame_->variables.contains(target.text)) {
        fail("{} is already the name of an input or of a size", target.text);
      }
      const Type type = declared_type(pattern[1]);
      if (type.is<abstract::Nothing>()) fail("an input cannot be nothing");
      Input declared{.name = target.text, .optional = pattern[1].text == "optional"};
      if (parameter.is(Syntax::kAssign)) {
        declared.fallback = fallback_for(builder(), type, evaluate(parameter[1]));
      }
      return term_of(builder().input(std::move(declared), type));
    });
    if (input.is<abstract::Fault>()) throw Stop();
    set_variable(target.text, input);
  }
}

Program Interpreter::finish(const Expression& main, const Term& result) {
  Values values;
  collect_outputs(builder(), result, values);
  std::vector<Output> outputs = declared_outputs(main);
  if (outputs.size() != values.size()) outputs.assign(values.size(), {});
  Names taken;
  for (Output& output : outputs) {
    if (!taken.insert(output.name).second) output.name.clear();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].name.empty()) continue;
    outputs[i].name = outputs.size() == 1 ? "output" : fmt::format("output_{}", i);
    while (!taken.insert(outputs[i].name).second) outputs[i].name += '_';
  }
  return builder().finish(std::move(outputs), values);
}

Program Interpreter::run() {
  Frame top;
  frame_ = &top;
  std::optional<Program> program;
  try {
    declare_definitions();
    if (!faults_.empty()) throw Stop();
    const Expression& main = *definitions_.at("main");
    declare_inputs(main);
    for (const Expression& definition : module_.definitions.parts) {
      if (!definition.is(Syntax::kAssign)) continue;
      guarded(definition.place, [&] { return evaluate_definition(definition); });
    }
    const Term result = evaluate_body(main);
    const Place end = main[1].parts.empty() ? main.place : main[1].parts.back().place;
    guarded(end, [&] {
      program = finish(main, result);
      return Term();
    });
  } catch (const Stop&) {
  }
  if (!faults_.empty()) throw_faults();
  return std::move(program).value();
}

Program specialise(const Module& module, const Environment& environment) {
  return Interpreter(module, environment).run();
}

}  // namespace tenon::compiler
