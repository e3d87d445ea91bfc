#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "cli/display.h"
#include "cli/input_arguments.h"
#include "cli/model_arguments.h"
#include "cli/picture.h"
#include "compiler/ir/operation.h"
#include "formats/text/text.h"
#include "sdk/src/session_impl.h"

namespace tenon::cli {
namespace {

using runtime::RegionReport;

constexpr int kProfiledRuns = 3;
constexpr size_t kRegionsShown = 20;

struct ExplainArguments {
  ModelArguments model;
  InputArguments inputs;
  std::vector<std::string> sections;
  std::string picture;

  bool shows(const char* section) const {
    if (!sections.empty()) return std::ranges::count(sections, section) > 0;
    return section != std::string_view("read") && section != std::string_view("lowered");
  }
};

void print_program(const char* title, const compiler::Program& program) {
  fmt::print("== {}\n{}\n", title, printable(formats::print_text(program), true));
}

// Such as "matmul x12, add x3".
std::string summary(const RegionReport& region) {
  std::map<std::string_view, int> counts;
  for (const RegionReport::Entry& entry : region.nodes) ++counts[entry.node->op->name()];
  std::vector<std::string> parts;
  for (const auto& [name, count] : counts) {
    parts.push_back(count == 1 ? std::string(name) : fmt::format("{} x{}", name, count));
  }
  return printable(fmt::format("{}", fmt::join(parts, ", ")));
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

void print_memory(const runtime::MemoryReport& memory) {
  fmt::print(
      "== memory, in bytes\narena      {} (without reuse, {})\nworkspace  {}\nstate      {}\n"
      "total      {}\n\n",
      memory.arena, memory.unshared, memory.workspace, memory.state, memory.total);
}

void print_profile(const runtime::Session& session) {
  const std::vector<runtime::RegionProfile>& profile = session.profile();
  const std::vector<RegionReport>& regions = session.model()->regions();
  std::map<std::string, double> by_backend;
  double total = 0;
  for (size_t i = 0; i < regions.size(); ++i) {
    by_backend[regions[i].backend] += profile[i].seconds;
    total += profile[i].seconds;
  }
  const auto print_row = [&](double seconds, const std::string& what) {
    fmt::print("{:10.3f} ms {:5.1f}%  {}\n", 1000 * seconds / kProfiledRuns,
               total > 0 ? 100 * seconds / total : 0, what);
  };
  fmt::print("== profile, for each run\n");
  for (const auto& [backend, seconds] : by_backend)
    print_row(seconds, "all of " + printable(backend));
  std::vector<size_t> order(regions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return profile[i].seconds; });
  order.resize(std::min(order.size(), kRegionsShown));
  for (const size_t i : order) {
    print_row(profile[i].seconds, printable(regions[i].backend) + ": " + summary(regions[i]));
  }
}

void run_profiled(Session& session, const Inputs& inputs) {
  for (int run = 0; run <= kProfiledRuns; ++run) {
    session.reset();
    session.run(inputs);
    if (run == 0) internal::impl_of(session).running->set_profiling(true);
  }
}

int explain(const ExplainArguments& arguments) {
  if (!arguments.picture.empty()) picture_format(arguments.picture);
  const Model model = arguments.model.load();
  Session session = model.session();
  if (!internal::impl_of(session).running) session.run(arguments.inputs.read_or_invent(model));
  const std::shared_ptr<const runtime::Model> placed = internal::impl_of(session).running->model();
  if (arguments.shows("read")) print_program("as read", internal::impl_of(model).fixed().program);
  if (arguments.shows("optimised")) print_program("optimised", placed->program());
  if (arguments.shows("lowered")) print_program("lowered", placed->lowered());
  if (arguments.shows("placement")) print_placement(*placed);
  if (!arguments.picture.empty()) draw(*placed, arguments.picture);
  if (!arguments.shows("memory") && !arguments.shows("profile")) return 0;
  try {
    run_profiled(session, arguments.inputs.read_or_invent(model));
  } catch (const Error& error) {
    throw error.within("memory and the profile need a run; choose its inputs with -i or --dim");
  }
  if (arguments.shows("memory")) print_memory(internal::impl_of(session).running->memory());
  if (arguments.shows("profile")) print_profile(*internal::impl_of(session).running);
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
  };
  return {"explain", "Show a model's IR, placement, memory and profile",
          own + arguments->inputs.flags() + arguments->model.flags(),
          [arguments] { return explain(*arguments); }};
}

}  // namespace tenon::cli
