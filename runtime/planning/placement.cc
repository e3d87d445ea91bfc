#include "runtime/planning/placement.h"

#include <algorithm>
#include <unordered_set>

#include "runtime/host/offer.h"

namespace tenon::runtime {
namespace {

void ask(const Program& program, const Backends& backends, size_t index,
         const Backend* state_memory, const Refusals& refusals,
         const std::vector<const Node*>& nodes, Offer& offer, Placement& placement) {
  const Backend& backend = *backends[index];
  const auto decline = [&](Assignment& assignment, const char* reason) {
    assignment.declined +=
        fmt::format("{}{}: {}", assignment.declined.empty() ? "" : "; ", backend.name(), reason);
  };
  std::vector<size_t> open;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Assignment& assignment = placement[nodes[i]];
    offer.node(i).available = 0;
    if (assignment.backend >= 0) continue;
    if (backend.memory() != state_memory && writes_in_place(*nodes[i])) {
      decline(assignment, "the state lies in other memory");
    } else if (refusals.has(index, program, *nodes[i])) {
      decline(assignment, "it failed to compile");
    } else {
      offer.node(i).available = 1;
      open.push_back(i);
    }
  }
  if (open.empty()) return;
  const std::vector<TenonClaim> claims = backend.claim(offer.graph());
  for (const size_t i : open) {
    Assignment& assignment = placement[nodes[i]];
    if (claims[i].group < 0) {
      decline(assignment, claims[i].reason ? claims[i].reason : "not claimed");
      continue;
    }
    assignment.backend = static_cast<int>(index);
    assignment.group = claims[i].group;
    assignment.strided_operands = claims[i].strided_operands;
  }
}

// No backend is offered a ref. Lowering gives such a node windows in their place.
bool awaits_windows(const Program& program, const Node& node) {
  return writes_in_place(node) && std::ranges::any_of(node.operands, [&](ValueId id) {
           return program.type(id).is<abstract::Ref>();
         });
}

void place_block(const Program& program, const compiler::Block& block, const Backends& backends,
                 const Backend* state_memory, const Refusals& refusals, Placement& placement) {
  std::vector<const Node*> nodes;
  std::unordered_set<ValueId> leaving(block.results.begin(), block.results.end());
  for (const Node& node : block.nodes) {
    if (node.op->form != compiler::Form::kHost && !awaits_windows(program, node)) {
      nodes.push_back(&node);
      placement[&node];
      continue;
    }
    for_each_use(node, [&](ValueId id) { leaving.insert(id); });
    for (const compiler::Block& region : node.regions)
      place_block(program, region, backends, state_memory, refusals, placement);
  }
  Offer offer(program, nodes, [&](ValueId id) { return leaving.contains(id); });
  for (size_t i = 0; i < backends.size(); ++i)
    ask(program, backends, i, state_memory, refusals, nodes, offer, placement);
}

}  // namespace

bool writes_in_place(const Node& node) {
  return node.op->effects && node.op->effects(*node.op, node).mutates();
}

Placement place(const Program& program, const Backends& backends, const Backend* state_memory,
                const Refusals& refusals) {
  Placement placement;
  place_block(program, program.main, backends, state_memory, refusals, placement);
  for (const compiler::Function& function : program.functions) {
    place_block(program, function.body, backends, state_memory, refusals, placement);
  }
  return placement;
}

}  // namespace tenon::runtime
