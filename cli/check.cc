#include <fmt/format.h>
#include <fmt/ranges.h>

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

// State that is treated alike, as the layers of a cache are, shares a line.
void list_state_costs(const runtime::Model& model) {
  if (model.state().empty()) return;
  const std::vector<runtime::StateReport> reports = model.state_reports();
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (size_t i = 0; i < reports.size(); ++i) {
    const runtime::StateReport& report = reports[i];
    std::string text = report.in_place.empty()
                           ? "only read"
                           : fmt::format("{} in place", fmt::join(report.in_place, " and "));
    if (!report.copies.empty()) {
      text = fmt::format("{}copied whole, since {}", report.in_place.empty() ? "" : text + ", and ",
                         fmt::join(report.copies, ", and "));
    }
    if (report.is_paged) text += "; in pages";
    if (groups.empty() || groups.back().first != text) groups.push_back({text, {}});
    groups.back().second.push_back((*model.state_names())[i]);
  }
  fmt::print("in each run:\n");
  for (const auto& [text, names] : groups) {
    const std::string others = fmt::format(" and the next {}", names.size() - 1);
    fmt::print("  {}{}: {}\n", printable(names[0]), names.size() > 1 ? others : "",
               printable(text));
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
    list_state_costs(*internal::impl_of(model).compilation->placed);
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
