#include "sdk/src/fallbacks.h"

#include <algorithm>

#include "compiler/ir/operation.h"

namespace tenon::internal {

std::vector<Fallback> fallbacks_of(const runtime::Model& model, const Options& options) {
  constexpr std::string_view kReference = "reference";
  std::vector<Fallback> fallbacks;
  if (options.backend.substr(0, options.backend.find(':')) == kReference) return fallbacks;
  for (const runtime::RegionReport& region : model.regions()) {
    if (region.backend != kReference) continue;
    for (const auto& [node, declined] : region.nodes) {
      const compiler::ValueId value = node->results.empty() ? node->operands[0] : node->results[0];
      fallbacks.push_back({.operation = std::string(node->op->name()),
                           .node = node->label,
                           .type = model.lowered().type(value).str(),
                           .reason = declined.empty() ? "no other backend was found" : declined});
    }
  }
  return fallbacks;
}

std::optional<std::string> slow_path_warning(const std::vector<Fallback>& fallbacks) {
  const auto is_heavy = [](const Fallback& each) {
    return each.operation == "matmul" || each.operation == "conv";
  };
  const auto first = std::ranges::find_if(fallbacks, is_heavy);
  if (first == fallbacks.end()) return std::nullopt;
  const auto others = std::ranges::count_if(fallbacks, is_heavy) - 1;
  return fmt::format(
      "{}{}, which gives {}, runs in the slow loops of the backend \"reference\"{}\n  {}\n  the "
      "model's fallbacks, or `tenon explain --show placement`, list all that runs there",
      first->operation, first->node.empty() ? "" : " \"" + first->node + '"', first->type,
      others > 0 ? fmt::format(", with {} more products or convolutions", others) : "",
      first->reason);
}

}  // namespace tenon::internal
