#include "compiler/ir/dead_code.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/operation.h"

namespace tenon::compiler {
namespace {

struct Liveness {
  const Program& program;
  std::vector<bool> values;
  std::unordered_set<std::string> symbols;

  // A node without results is there for its effect or its check.
  bool needs(const Node& node) const {
    return node.results.empty() || effects_of(node).mutates() ||
           std::ranges::any_of(node.results, [&](ValueId id) { return values[id]; }) ||
           std::ranges::any_of(node.binds, [&](auto& name) { return symbols.contains(name); });
  }

  void keep(const Dim& dim) {
    for (std::string& name : dim.symbols()) symbols.insert(std::move(name));
  }

  // A named size may appear in nothing but the shape of a result.
  void keep_sizes_of(ValueId id) {
    const auto* tensor = program.type(id).get_if<abstract::Tensor>();
    if (!tensor) return;
    for (const Dim& dim : tensor->shape()) keep(dim);
  }

  void sweep(Block& block) {
    for (const ValueId result : block.results) values[result] = true;
    auto kept = block.nodes.rbegin();
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (!needs(*node)) continue;
      for (const ValueId operand : node->operands) values[operand] = true;
      Attributes::for_each_dim(node->attributes, [&](const Dim& dim) { keep(dim); });
      for (const ValueId result : node->results) keep_sizes_of(result);
      for (Block& region : node->regions) sweep(region);
      if (kept != node) *kept = std::move(*node);
      ++kept;
    }
    block.nodes.erase(block.nodes.begin(), kept.base());
  }
};

}  // namespace

void remove_dead_code(Program& program) {
  Liveness live{program, std::vector<bool>(program.values.size())};
  live.sweep(program.main);
  for (Function& function : program.functions) live.sweep(function.body);
  for (size_t id = 0; id < program.values.size(); ++id) {
    if (!live.values[id]) program.values[id].constant.reset();
  }
}

}  // namespace tenon::compiler
