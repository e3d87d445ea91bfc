// A run's profile as rows, and as a trace in the JSON format of Chrome and Perfetto.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "compiler/ir/operation.h"
#include "formats/atomic_file.h"
#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon {
namespace {

ProfileRow row_of(const runtime::StepProfile& step) {
  ProfileRow row{.kind = step.kind,
                 .backend = step.backend,
                 .inputs = step.inputs,
                 .outputs = step.outputs,
                 .calls = step.calls,
                 .seconds = step.seconds};
  std::unordered_set<std::string_view> named{""};
  for (const compiler::Node* node : step.nodes) {
    row.operations.emplace_back(node->op->name());
    if (named.insert(node->label).second) row.nodes.push_back(node->label);
  }
  return row;
}

std::string json_text(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// `rows` are in the order of the profile's steps.
std::string trace_of(const runtime::RunProfile& profile, const std::vector<ProfileRow>& rows) {
  constexpr double kMicroseconds = 1e6;
  // Taken off each duration, since a viewer drops events that overlap once they are rounded.
  constexpr double kRounding = 0.002;
  std::vector<std::string> descriptions;
  for (const ProfileRow& row : rows) {
    const nlohmann::json details = {{"operations", row.operations},
                                    {"nodes", row.nodes},
                                    {"inputs", row.inputs},
                                    {"outputs", row.outputs}};
    const std::string name = row.nodes.empty() ? row.kind : row.kind + " " + row.nodes[0];
    descriptions.push_back(fmt::format(R"("name": {}, "cat": {}, "args": {})", json_text(name),
                                       json_text(row.backend), json_text(details)));
  }
  std::string events;
  for (const runtime::RunProfile::Call& call : profile.calls) {
    events += fmt::format(R"({}{{"ph": "X", "pid": 1, "tid": 1, "ts": {:.3f}, "dur": {:.3f}, {}}})",
                          events.empty() ? "\n" : ",\n", call.start * kMicroseconds,
                          std::max(call.seconds * kMicroseconds - kRounding, 0.0),
                          descriptions[call.step]);
  }
  return R"({"displayTimeUnit": "ms", "traceEvents": [)" + events + "\n]}\n";
}

}  // namespace

std::vector<ProfileRow> Session::profile(const Inputs& inputs,
                                         const std::optional<std::string>& trace) {
  return internal::translated([&] {
    const runtime::RunProfile profile = impl_->profile(inputs);
    std::vector<ProfileRow> rows;
    for (const runtime::StepProfile& step : profile.steps) rows.push_back(row_of(step));
    if (trace) formats::write_file(*trace, trace_of(profile, rows));
    std::ranges::stable_sort(rows, std::greater(), &ProfileRow::seconds);
    return rows;
  });
}

}  // namespace tenon
