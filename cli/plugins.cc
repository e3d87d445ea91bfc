#include <fmt/format.h>

#include <climits>
#include <nlohmann/json.hpp>

#include "cli/display.h"
#include "cli/input_arguments.h"
#include "cli/model_arguments.h"
#include "cli/skeleton.h"
#include "runtime/conformance/conformance.h"
#include "sdk/src/session_impl.h"
#include "tenon/plugins/loader.h"

namespace tenon::cli {
namespace {

using Json = nlohmann::ordered_json;
using plugins::Candidate;

struct ListArguments {
  std::vector<std::string> paths;
  bool json = false;
};

std::span<const TenonOperation* const> operations_of(const TenonPlugin& plugin) {
  return {plugin.operations, static_cast<size_t>(plugin.operation_count)};
}

Json as_json(const Candidate& candidate) {
  Json json = {{"path", candidate.path}, {"usable", candidate.usable()}};
  if (!candidate.usable()) {
    json["problem"] = candidate.problem;
    return json;
  }
  const TenonPlugin& plugin = candidate.plugin;
  json["name"] = plugin.name;
  json["version"] = plugin.version;
  json["abi"] = fmt::format("{}.{}", plugin.abi_major, plugin.abi_minor);
  json["vocabulary"] = plugin.vocabulary_version;
  json["devices"] = json["operations"] = Json::array();
  for (const TenonDevice& device : candidate.devices)
    json["devices"].push_back({{"name", std::string(device.name)}, {"score", device.score}});
  for (const TenonOperation* operation : operations_of(plugin))
    json["operations"].push_back(operation->name);
  return json;
}

void print(const Candidate& candidate) {
  if (!candidate.usable()) {
    return fmt::print("passed over {}\n  {}\n", printable(candidate.path),
                      printable(candidate.problem, true));
  }
  const TenonPlugin& plugin = candidate.plugin;
  fmt::print("{} {} (ABI {}.{}, vocabulary {})\n  {}\n", printable(plugin.name),
             printable(plugin.version), plugin.abi_major, plugin.abi_minor,
             plugin.vocabulary_version, printable(candidate.path));
  for (size_t i = 0; i < candidate.devices.size(); ++i) {
    const TenonDevice& device = candidate.devices[i];
    fmt::print("  device {}: {}, score {}\n", i, printable(device.name), device.score);
  }
  for (const TenonOperation* operation : operations_of(plugin)) {
    fmt::print("  operation {}\n", printable(operation->name));
  }
}

int list(const ListArguments& arguments) {
  const plugins::Discovery found = plugins::discover(arguments.paths);
  if (arguments.json) {
    Json json = {{"searched", found.searched}, {"plugins", Json::array()}};
    for (const Candidate& candidate : found.candidates)
      json["plugins"].push_back(as_json(candidate));
    fmt::print("{}\n", json.dump(-1, ' ', false, Json::error_handler_t::replace));
    return 0;
  }
  for (const Candidate& candidate : found.candidates) print(candidate);
  for (const std::string& place : found.searched) fmt::print("looked in {}\n", printable(place));
  return 0;
}

Command list_command() {
  const auto arguments = std::make_shared<ListArguments>();
  return {"list",
          "Show each file tried, with its devices or why it was passed over",
          {{"--plugin-path", &arguments->paths, "Look for plugins here first", "PATH"},
           {"--json", &arguments->json, "Print JSON"}},
          [arguments] { return list(*arguments); }};
}

Command new_command() {
  const auto folder = std::make_shared<std::string>();
  return {"new",
          "Write a working backend, named after the folder",
          {{"DIR", folder.get(), "The folder to write"}},
          [folder] { return write_skeleton(*folder), 0; }};
}

conformance::ModelRun model_run(const std::string& path, const InputArguments& inputs,
                                const std::map<std::string, std::string>& settings) {
  return [=](const std::string& file, const std::string& backend,
             const runtime::RegionWatcher& watcher) {
    Options options{.backend = backend, .plugin_paths = {file}, .backend_options = settings};
    if (settings.contains("precision")) options.precision = settings.at("precision");
    const Model model = load(path, options);
    Session session = model.session();
    internal::impl_of(session).running.watch_regions(watcher);
    session.run(inputs.read_or_invent(model));
  };
}

Command conformance_command() {
  struct Arguments {
    conformance::Options options;
    std::optional<uint64_t> device;
    std::vector<std::string> settings;
    std::string model;
    InputArguments inputs;
  };
  const auto arguments = std::make_shared<Arguments>();
  conformance::Options& options = arguments->options;
  return {
      "check", "Try all that a plugin claims against the reference backend",
      Flags{
          {"FILE", &options.plugin, "A plugin's file, or a backend's name"},
          {"--model", &arguments->model, "Check the regions that it claims in this model", "MODEL"},
          {"--only", &options.only, "Try only these cases", "OPERATION[/DTYPE[/NUMBER]]"},
          {"--cases", &options.cases, "For each operation; the default is 24", "N"},
          {"--part", &options.part, "Try only this share of the operations", "I"},
          {"--of", &options.parts, "The number of shares", "N"},
          {"--device", &arguments->device, "The default is 0", "N"},
          {"--timeout", &options.timeout_seconds, "For one call; the default is 60", "SECONDS"},
          {"--backend-option", &arguments->settings, "Pass a setting to the plugin",
           "NAME=VALUE"}} +
          arguments->inputs.flags(),
      [arguments] {
        if (arguments->options.part > arguments->options.parts)
          throw UsageError("--part cannot exceed --of");
        arguments->options.device = std::min<uint64_t>(arguments->device.value_or(0), INT_MAX);
        arguments->options.backend_options = split_pairs(arguments->settings, "--backend-option");
        if (!arguments->model.empty()) {
          arguments->options.run_model =
              model_run(arguments->model, arguments->inputs, arguments->options.backend_options);
        }
        return conformance::check(arguments->options) ? 0 : 1;
      }};
}

}  // namespace

Command plugins_command() {
  return {"plugins",
          "List, write and check backends",
          {},
          [] { return list({}); },
          {list_command(), new_command(), conformance_command()}};
}

}  // namespace tenon::cli
