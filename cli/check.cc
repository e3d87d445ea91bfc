#include <fmt/format.h>

#include <iostream>

#include "cli/display.h"
#include "cli/model_arguments.h"
#include "compiler/ir/operation.h"
#include "sdk/src/model_impl.h"

namespace tenon::cli {
namespace {

std::string types_of(const std::vector<Port>& ports) {
  std::vector<std::string> types;
  for (const Port& port : ports) types.push_back(printable(port.type()));
  return fmt::format("{}", fmt::join(types, ", "));
}

void list(const char* role, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    fmt::print("  {:<6} {}: {}{}\n", role, printable(port.name), printable(port.type()),
               port.has_default ? ", with a default" : "");
  }
}

void list_effects(const compiler::Program& program) {
  const effects::EffectSet all = effects_of(program);
  if (all.empty()) return fmt::print("effects: none\n");
  fmt::print("effects:\n");
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    if (all.on(i).empty()) continue;
    fmt::print("  {} on {}\n", to_string(all.on(i), effects::colour_for(std::cout)),
               printable(program.inputs[i].name));
  }
}

int check(const ModelArguments& arguments) {
  const Model model = arguments.load();
  const std::string results = types_of(model.outputs());
  fmt::print("({}) -> {}\n", types_of(model.inputs()),
             model.outputs().size() == 1 ? results : "(" + results + ")");
  list("input", model.inputs());
  list("output", model.outputs());
  list("state", model.state());
  if (internal::impl_of(model).compilation) {
    list_effects(internal::impl_of(model).compilation->program);
  } else {
    fmt::print("not checked further: {}\n", printable(internal::impl_of(model).why_deferred));
  }
  return 0;
}

}  // namespace

Command check_command() {
  const auto arguments = std::make_shared<ModelArguments>();
  return {"check", "Print a model's signature and effects, or every problem in it",
          arguments->flags(), [arguments] { return check(*arguments); }};
}

}  // namespace tenon::cli
