#include "runtime/planning/placement.h"

#include <algorithm>
#include <unordered_set>

#include "runtime/host/offer.h"
#include "runtime/planning/likely_sizes.h"

namespace tenon::runtime {
namespace {

// No backend is offered a ref. Lowering gives such a node windows in their place.
bool awaits_windows(const Program& program, const Node& node) {
  return writes_in_place(node) && std::ranges::any_of(node.operands, [&](ValueId id) {
           return program.type(id).is<abstract::Ref>();
         });
}

class Placer {
 public:
  Placer(const Program& program, const Backends& backends, const Backend* state_memory,
         const Refusals& refusals)
      : program_(program),
        backends_(backends),
        state_memory_(state_memory),
        refusals_(refusals),
        likely_sizes_(likely_sizes_in(program, backends)) {}

  Placement run() {
    place_block(program_.main);
    for (const compiler::Function& function : program_.functions) place_block(function.body);
    return std::move(placement_);
  }

 private:
  void place_block(const compiler::Block& block) {
    std::vector<const Node*> nodes;
    std::unordered_set<ValueId> leaving(block.results.begin(), block.results.end());
    for (const Node& node : block.nodes) {
      if (node.op->form != compiler::Form::kHost && !awaits_windows(program_, node)) {
        nodes.push_back(&node);
        placement_[&node];
        continue;
      }
      for_each_use(node, [&](ValueId id) { leaving.insert(id); });
      for (const compiler::Block& region : node.regions) place_block(region);
    }
    Offer offer(program_, nodes, [&](ValueId id) { return leaving.contains(id); });
    for (size_t i = 0; i < backends_.size(); ++i) ask(i, nodes, offer);
  }

  void ask(size_t index, const std::vector<const Node*>& nodes, Offer& offer) {
    const Backend& backend = *backends_[index];
    const auto decline = [&](Assignment& assignment, const char* reason) {
      assignment.declined +=
          fmt::format("{}{}: {}", assignment.declined.empty() ? "" : "; ", backend.name(), reason);
    };
    std::vector<size_t> open;
    for (size_t i = 0; i < nodes.size(); ++i) {
      Assignment& assignment = placement_[nodes[i]];
      offer.node(i).available = 0;
      if (assignment.backend >= 0) continue;
      if (backend.memory() != state_memory_ && writes_in_place(*nodes[i])) {
        decline(assignment, "the state lies in other memory");
      } else if (refusals_.has(index, program_, *nodes[i])) {
        decline(assignment, "it failed to compile");
      } else {
        offer.node(i).available = 1;
        open.push_back(i);
      }
    }
    if (open.empty()) return;
    const std::vector<TenonClaim> claims = backend.claim(offer.graph(likely_sizes_));
    for (const size_t i : open) {
      Assignment& assignment = placement_[nodes[i]];
      if (claims[i].group < 0) {
        decline(assignment, claims[i].reason ? claims[i].reason : "not claimed");
        continue;
      }
      assignment.backend = static_cast<int>(index);
      assignment.group = claims[i].group;
      assignment.strided_operands = claims[i].strided_operands;
    }
  }

  const Program& program_;
  const Backends& backends_;
  const Backend* state_memory_;
  const Refusals& refusals_;
  const LikelySizes likely_sizes_;
  Placement placement_;
};

}  // namespace

bool writes_in_place(const Node& node) {
  return node.op->effects && node.op->effects(*node.op, node).mutates();
}

Placement place(const Program& program, const Backends& backends, const Backend* state_memory,
                const Refusals& refusals) {
  return Placer(program, backends, state_memory, refusals).run();
}

}  // namespace tenon::runtime
