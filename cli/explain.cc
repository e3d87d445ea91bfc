#include <fmt/format.h>

#include <algorithm>

#include "cli/display.h"
#include "cli/input_arguments.h"
#include "cli/model_arguments.h"
#include "cli/picture.h"
#include "cli/profile_table.h"
#include "compiler/ir/operation.h"
#include "formats/text/text.h"
#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon::cli {
namespace {

using runtime::RegionReport;

struct ExplainArguments {
  ModelArguments model;
  InputArguments inputs;
  std::vector<std::string> sections;
  std::string picture;
  std::string trace;

  bool shows(const char* section) const {
    if (!sections.empty()) return std::ranges::count(sections, section) > 0;
    return section != std::string_view("read") && section != std::string_view("lowered");
  }
};

void print_program(const char* title, const compiler::Program& program) {
  fmt::print("== {}\n{}\n", title, printable(formats::print_text(program), true));
}

void print_placement(const runtime::Model& model) {
  struct Group {
    int count = 0;
    std::string example;
  };
  std::map<std::string, std::pair<int, size_t>> totals;
  std::map<std::string, Group> fallbacks;
  for (const RegionReport& region : model.regions()) {
    ++totals[region.backend].first;
    totals[region.backend].second += region.nodes.size();
    for (const auto& [node, declined] : region.nodes) {
      if (declined.empty()) continue;
      Group& group = fallbacks[fmt::format("{} fell back to {} ({})", node->op->name(),
                                           region.backend, declined)];
      if (group.count++ == 0) group.example = node->label;
    }
  }
  fmt::print("== placement\n");
  for (const auto& [backend, total] : totals) {
    fmt::print("{}: {} operations in {} regions\n", printable(backend), total.second, total.first);
  }
  for (const auto& [what, group] : fallbacks) {
    fmt::print("  {} x {}{}\n", group.count, printable(what),
               group.example.empty() ? "" : ", such as \"" + printable(group.example) + '"');
  }
  fmt::print("\n");
}

void print_memory(const MemoryUse& memory) {
  fmt::print(
      "== memory, in bytes\narena      {} (without reuse, {})\nworkspace  {}\nstate      {}\n"
      "total      {}\n\n",
      memory.arena, memory.unshared, memory.workspace, memory.state, memory.total);
}

// The parts that show the IR, which the SDK does not publish.
void print_stages(const ExplainArguments& arguments, Session& session) {
  const Model& model = session.model();
  if (!internal::impl_of(session).running.model())
    session.run(arguments.inputs.read_or_invent(model));
  const runtime::Model& placed = *internal::impl_of(session).running.model();
  if (arguments.shows("read")) print_program("as read", internal::impl_of(model).fixed().program);
  if (arguments.shows("optimised")) print_program("optimised", placed.program());
  if (arguments.shows("lowered")) print_program("lowered", placed.lowered());
  if (arguments.shows("placement")) print_placement(placed);
}

void draw_with_times(const ExplainArguments& arguments, Session& session) {
  runtime::RunProfile profile;
  try {
    const Inputs inputs = arguments.inputs.read_or_invent(session.model());
    profile = internal::translated([&] { return internal::impl_of(session).profile(inputs); });
  } catch (const Error& error) {
    fmt::print(stderr, "warning: the picture has no times, since a run fails: {}\n",
               printable(error.what(), /*is_multiline=*/true));
  }
  draw(*internal::impl_of(session).running.model(), profile, arguments.picture);
}

int explain(const ExplainArguments& arguments) {
  if (!arguments.picture.empty()) picture_format(arguments.picture);
  const Model model = arguments.model.load(arguments.inputs.given_sizes());
  Session session = model.session();
  print_stages(arguments, session);
  if (!arguments.picture.empty()) draw_with_times(arguments, session);

  const auto trace = arguments.trace.empty() ? std::nullopt : std::optional(arguments.trace);
  if (!arguments.shows("memory") && !arguments.shows("profile") && !trace) return 0;
  std::vector<ProfileRow> profile;
  try {
    const Inputs inputs = arguments.inputs.read_or_invent(model);
    if (arguments.shows("profile") || trace) profile = session.profile(inputs, trace);
    if (arguments.shows("memory")) session.run(inputs);
  } catch (const Error& error) {
    if (error.kind() == std::string_view("OSError")) throw;
    throw error.within("memory and the profile need a run; choose its inputs with -i or --dim");
  }
  if (arguments.shows("memory")) print_memory(session.memory());
  if (arguments.shows("profile")) print_profile(profile);
  return 0;
}

}  // namespace

Command explain_command() {
  const auto arguments = std::make_shared<ExplainArguments>();
  const Flags own = {
      {"--show",
       &arguments->sections,
       "The default is all but read and lowered",
       "",
       {"read", "optimised", "lowered", "placement", "memory", "profile"}},
      {"--picture", &arguments->picture, "Draw the graph as .svg, .png, .pdf or .dot", "FILE"},
      {"--trace", &arguments->trace, "Write the profile as JSON that Perfetto opens", "FILE"},
  };
  return {"explain", "Show a model's IR, placement, memory and profile",
          own + arguments->inputs.flags() + arguments->model.flags(),
          [arguments] { return explain(*arguments); }};
}

}  // namespace tenon::cli
