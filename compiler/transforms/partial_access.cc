#include "compiler/transforms/partial_access.h"

#include <algorithm>

#include "compiler/ops/table.h"

namespace tenon::compiler {
namespace {

// Up to this many, as for a query, a key and a value, a padded sum is one pass.
constexpr int kFewParts = 4;

bool overwrites_or_adds(const Node& node) {
  return node.is(kScatter) &&
         (node.attributes.text("combine") == "add" || node.attributes.text("combine") == "replace");
}

// The reads of a carried value and of its later versions. Nothing if anything else uses one.
std::optional<ValueIds> reads_of_parts(const Builder& builder, const Loop& loop, size_t position) {
  const Block& body = loop.node.regions[0];
  std::set<ValueId> versions{loop.parameters.carried[position]};
  ValueIds reads;
  for (const Node& node : body.nodes) {
    int uses = 0;
    for_each_use(node, [&](ValueId id) { uses += versions.contains(id); });
    if (uses == 0) continue;
    const bool is_partial = overwrites_or_adds(node) || reads_part(node);
    if (uses > 1 || !is_partial || !versions.contains(node.operands[0])) return std::nullopt;
    const Shape& shape = builder.info(node.results[0]).type.as<abstract::Tensor>().shape();
    if (!std::ranges::all_of(shape, [&](const Dim& size) { return builder.in_scope(size); }))
      return std::nullopt;
    if (reads_part(node)) {
      reads.push_back(node.results[0]);
    } else {
      versions.insert(node.results[0]);
    }
  }
  const auto is_version = [&](ValueId id) { return versions.contains(id); };
  const bool is_only_carried = is_version(loop.yields.carried[position]) &&
                               std::ranges::count_if(body.results, is_version) == 1;
  return is_only_carried ? std::optional(reads) : std::nullopt;
}

}  // namespace

bool reads_part(const Node& node) { return node.is(kGather) || node.is(kSlice); }

std::set<ValueId> used_in_parts(const Block& block) {
  std::set<ValueId> found;
  std::map<ValueId, int> reads;
  for_each_node(block, [&](const Node& node) {
    if (overwrites_or_adds(node)) found.insert({node.operands[0], node.results[0]});
    if (reads_part(node) && ++reads[node.operands[0]] > kFewParts) found.insert(node.operands[0]);
  });
  return found;
}

Residuals::Residuals(const Builder& builder, const Loop& loop) {
  for (size_t i = 0; i < loop.parameters.carried.size(); ++i) {
    const std::optional<ValueIds> own = reads_of_parts(builder, loop, i);
    is_kept.push_back(!own);
    if (own) reads = joined(reads, *own);
  }
}

}  // namespace tenon::compiler
