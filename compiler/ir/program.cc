#include "compiler/ir/program.h"

#include "compiler/ir/operation.h"

namespace tenon::compiler {
namespace {

std::vector<effects::Variable> as_variables(const ValueIds& ids) {
  std::vector<effects::Variable> variables;
  for (const ValueId id : ids) variables.push_back(effects::Variable(id));
  return variables;
}

effects::EffectSet effects_of(const Block& block) {
  std::vector<effects::Effect> all;
  for_each_node(block, [&](const Node& node) {
    if (!node.op->effects) return;
    const effects::EffectSet own = node.op->effects(*node.op, node);
    for (const effects::Effect& effect : to_variables(own, as_variables(node.operands))) {
      all.push_back(effect);
    }
  });
  return effects::EffectSet(std::move(all));
}

}  // namespace

void for_each_node(const Block& block, const std::function<void(const Node&)>& visit) {
  for (const Node& node : block.nodes) {
    visit(node);
    for (const Block& region : node.regions) for_each_node(region, visit);
  }
}

void for_each_use(const Node& node, const std::function<void(ValueId)>& visit) {
  for (const ValueId operand : node.operands) visit(operand);
  for (const Block& region : node.regions) {
    for (const Node& inner : region.nodes) for_each_use(inner, visit);
    for (const ValueId result : region.results) visit(result);
  }
}

effects::EffectSet effects_of(const Node& node) {
  if (node.op->effects) {
    return to_variables(node.op->effects(*node.op, node), as_variables(node.operands));
  }
  effects::EffectSet all;
  for (const Block& region : node.regions) all |= effects_of(region);
  return all;
}

effects::EffectSet effects_of(const Program& program) {
  return to_inputs(effects_of(program.main), as_variables(program.main.parameters));
}

}  // namespace tenon::compiler
