#include "runtime/conformance/suite.h"

#include <unistd.h>

#include <cstdio>

#include "runtime/conformance/growth.h"
#include "runtime/conformance/guarded.h"
#include "runtime/conformance/model_check.h"
#include "runtime/conformance/shell_word.h"
#include "runtime/conformance/trial.h"
#include "runtime/host/custom_operation.h"
#include "runtime/host/environment.h"

namespace tenon::conformance {
namespace {

using namespace abstract;

constexpr DType kCommonDTypes[] = {float32, int32,   int64,    uint8,  boolean,
                                   int8,    float16, bfloat16, float64};

plugins::Candidate find_plugin(const Options& options) {
  const bool is_file = options.plugin.find_first_of("/.") != std::string::npos ||
                       access(options.plugin.c_str(), F_OK) == 0;
  plugins::Candidate found =
      is_file ? plugins::load_plugin(options.plugin) : plugins::discover().at(options.plugin);
  if (!found.usable()) throw Fault(fmt::format("cannot load {}: {}", found.path, found.problem));
  if (options.device < 0 || options.device >= std::ssize(found.devices)) {
    throw Fault(fmt::format("there is no device {}; they are numbered 0 to {}", options.device,
                            found.devices.size() - 1));
  }
  return found;
}

std::vector<Family> families_of(const TenonPlugin& plugin) {
  std::vector<Family> families = operation_families();
  for (Family& family : fused_families()) families.push_back(std::move(family));
  for (Family& family : growing_families()) families.push_back(std::move(family));
  for (const TenonOperation* declared : std::span(plugin.operations, plugin.operation_count)) {
    families.push_back(custom_family(runtime::custom_operation(*declared), *declared));
  }
  if (families.size() >= Ledger::kMostFamilies)
    throw Fault("it has too many custom operations to check");
  return families;
}

bool starts_with_parts(const std::string& name, const std::string& start) {
  return (name + "/").starts_with(start + "/");
}

// Nothing if the operation does not take the dtype, or the sizes that were drawn.
std::optional<Program> draw(const Family& family, Draft& draft, const Links& links = {}) try {
  return draft.finish(family.grows ? draw_chain(family, draft, links) : family.draw(draft));
} catch (const std::runtime_error&) {
  return std::nullopt;
}

Links grow_case(const Subject& subject, const Family& family, const Draft& grown) {
  return grow(grown.name, [&](const Links& links) {
    Draft sketch(subject.environment, grown.name, grown.dtype, grown.number);
    sketch.is_sketch = true;
    std::optional<Program> program = draw(family, sketch, links);
    return program && joins_ends(subject, sketch, std::move(*program));
  });
}

// A chain has many places at which to go wrong.
int most_cases(const Family& family, int cases) { return family.grows ? 3 * cases : cases; }

// The dtypes that a family takes, each with its number of cases.
std::vector<std::pair<DType, int>> plan_family(const Subject& subject, const Family& family,
                                               int cases) {
  if (family.costly_cases > 0) return {{float32, std::min(cases, family.costly_cases)}};
  std::vector<DType> dtypes(std::begin(kCommonDTypes), std::end(kCommonDTypes));
  const size_t common = dtypes.size();
  for (const DType dtype : all_dtypes()) {
    if (!std::ranges::count(dtypes, dtype) && !family.name.starts_with("fused_") && !family.grows)
      dtypes.push_back(dtype);
  }
  std::vector<std::pair<DType, int>> plan;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    for (const int number : {0, 1, 2, 3}) {
      Draft draft(subject.environment, family.name + std::to_string(number), dtypes[i], number);
      if (!draw(family, draft)) continue;
      plan.emplace_back(dtypes[i], plan.empty() ? most_cases(family, cases)
                                   : i < common ? cases / 3
                                                : cases / 8);
      break;
    }
  }
  return plan;
}

void try_family(const Options& options, const Subject& subject, const Family& family) {
  Ledger& ledger = subject.ledger;
  const auto concerns = [&](const std::string& filter) {
    return starts_with_parts(filter, family.name);
  };
  if (!options.only.empty() && std::ranges::none_of(options.only, concerns)) return;
  ledger.name = family.name;
  ledger.scene = "";
  ledger.culprit = ledger.family;
  ledger.enter("in a shape rule");
  const std::vector<std::pair<DType, int>> plan = plan_family(subject, family, options.cases);
  for (int number = 0; number < most_cases(family, options.cases); ++number) {
    for (const auto& [dtype, count] : plan) {
      const std::string stem = fmt::format("{}/{}", family.name, abstract::name(dtype)),
                        name = fmt::format("{}/{}", stem, number);
      const bool is_planned = number < count;
      // A dtype that is asked for by name gets every case.
      const auto allows = [&](const std::string& filter) {
        return filter == name || filter == stem || (filter == family.name && is_planned);
      };
      if (options.only.empty() ? !is_planned : std::ranges::none_of(options.only, allows)) continue;
      ledger.name = name;
      ledger.enter("in a shape rule");
      Draft draft(subject.environment, name, dtype, number);
      const Links links = family.grows ? grow_case(subject, family, draft) : Links();
      if (std::optional<Program> program = draw(family, draft, links))
        try_case(subject, draft, std::move(*program));
    }
  }
}

void print_coverage(const std::vector<Family>& families, const Ledger& ledger) {
  std::vector<std::pair<uint64_t, std::string>> rows;
  for (size_t i = 0; i < families.size(); ++i) {
    if (ledger.failed[i] || !ledger.passed_dtypes[i]) continue;
    auto row = std::ranges::find(rows, ledger.passed_dtypes[i],
                                 [](const auto& each) { return each.first; });
    if (row == rows.end()) row = rows.emplace(row, ledger.passed_dtypes[i], "");
    row->second += " " + families[i].name;
    if (families[i].name.find('.') != std::string::npos) row->second += " (memory only)";
  }
  for (const auto& [mask, names] : rows) {
    std::string dtypes;
    for (size_t bit = 0; bit < all_dtypes().size(); ++bit) {
      if (mask >> bit & 1) dtypes += fmt::format(" {}", name(all_dtypes()[bit]));
    }
    fmt::print("ok{}\n   in{}\n", names, dtypes);
  }
}

template <class Body>
void reporting(const Options& options, Ledger& ledger, Body body) {
  try {
    body();
  } catch (const Fault& fault) {
    report_failure(options, ledger, fault.what());
  } catch (const std::exception& error) {
    report_failure(options, ledger, fmt::format("fails {}: {}", ledger.stage.text(), error.what()));
  }
}

void run_on_plugin(const Options& options, Ledger& ledger) {
  const bool resumed = ledger.failures > 0;
  ledger.name = "";
  ledger.enter("while loading");
  const plugins::Candidate plugin = find_plugin(options);
  const std::vector<Family> families = families_of(plugin.plugin);
  for (const std::string& filter : options.only) {
    if (std::ranges::any_of(
            families, [&](const Family& family) { return starts_with_parts(filter, family.name); }))
      continue;
    throw Fault(
        fmt::format("there is no operation \"{}\" to check", filter.substr(0, filter.find('/'))));
  }
  Environment environment = runtime::make_environment(plugins::discover());
  environment.optimise = false;
  environment.most_size_parts = INT64_MAX;  // A case knows the values of only its own symbols.
  if (!resumed)
    fmt::print("{} {} on {}\n", plugin.plugin.name, plugin.plugin.version,
               plugin.devices[options.device].name);
  std::fflush(stdout);

  if (options.run_model) return check_model(options, plugin, environment, ledger);

  ledger.enter("while opening");
  runtime::BackendOptions settings = options.backend_options;
  settings.insert({{"threads", "2"}, {"precision", "f32"}});
  const auto backend = std::make_shared<const runtime::Backend>(plugin, options.device, settings);
  runtime::Queue queues[] = {runtime::Queue(std::make_shared<runtime::Channel>(backend)),
                             runtime::Queue(std::make_shared<runtime::Channel>(backend))};
  ledger.enter("while copying");
  if (backend->memory()) check_copies(queues[0]);

  const Subject subject{environment, *backend, queues, settings["precision"], families, ledger};
  for (; ledger.family < families.size(); ++ledger.family) {
    if (!ledger.failed[ledger.family] && ledger.family % options.parts == options.part - 1)
      reporting(options, ledger, [&] { try_family(options, subject, families[ledger.family]); });
  }
  print_coverage(families, ledger);
  std::fflush(stdout);
  ledger.name = "";
  ledger.enter("while closing");
}

}  // namespace

void run_suite(const Options& options, Ledger& ledger) {
  reporting(options, ledger, [&] { run_on_plugin(options, ledger); });
  ledger.enter("while the process exits");
  ledger.finished = true;
}

void report_failure(const Options& options, Ledger& ledger, std::string_view what) {
  ++ledger.failures;
  const std::string name(ledger.name.text());
  if (name.empty()) {
    fmt::print("FAILED: {}\n{}", what, options.run_model ? ledger.scene.text() : "");
  } else {
    ledger.failed[ledger.family] = ledger.failed[ledger.culprit] = true;
    std::string flags = options.device ? fmt::format(" --device {}", options.device) : "";
    if (options.cases > Options().cases) flags += fmt::format(" --cases {}", options.cases);
    for (const auto& [option, value] : options.backend_options)
      flags += " --backend-option " + shell_word(option + "=" + value);
    fmt::print("FAILED {}: {}\n{}  to repeat: tenon plugins check {} --only {}{}\n", name, what,
               ledger.scene.text(), shell_word(options.plugin), shell_word(name), flags);
  }
  std::fflush(stdout);
}

}  // namespace tenon::conformance
