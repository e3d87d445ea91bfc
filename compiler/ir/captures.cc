#include "compiler/ir/captures.h"

#include <unordered_set>

#include "compiler/ir/operation.h"

namespace tenon::compiler {
namespace {

struct Collector {
  std::unordered_set<ValueId> seen, changed;
  ValueIds captured;

  void use(const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (seen.insert(id).second) captured.push_back(id);
    }
  }

  void visit(const Node& node) {
    use(node.operands);
    if (node.op->effects) {
      for (const effects::Effect& effect : node.op->effects(*node.op, node)) {
        if (effect.kind().mutates) changed.insert(node.operands[effect.input()]);
      }
    }
    for (const Block& region : node.regions) visit(region);
    seen.insert(node.results.begin(), node.results.end());
  }

  void visit(const Block& block) {
    seen.insert(block.parameters.begin(), block.parameters.end());
    for (const Node& node : block.nodes) visit(node);
    use(block.results);
  }
};

template <class Part>
ValueIds collect(const Part& part, bool only_written) {
  Collector collector;
  collector.visit(part);
  if (only_written) {
    std::erase_if(collector.captured, [&](ValueId id) { return !collector.changed.contains(id); });
  }
  return std::move(collector.captured);
}

}  // namespace

ValueIds captures(const Block& block) { return collect(block, false); }
ValueIds captures(const Node& node) { return collect(node, false); }
ValueIds written_refs(const Block& block) { return collect(block, true); }
ValueIds written_refs(const Node& node) { return collect(node, true); }

}  // namespace tenon::compiler
