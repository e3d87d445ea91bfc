#include "runtime/planning/transposed_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/folding.h"
#include "compiler/ops/table.h"
#include "compiler/passes/rewriter.h"
#include "runtime/host/offer.h"
#include "runtime/host/value.h"

namespace tenon::runtime {
namespace {

bool transposes_constant(const Program& program, const Node& node) {
  return node.is(compiler::kTranspose) && program.values[node.operands[0]].constant;
}

// For each transposed constant, the first backend that has one of its readers.
std::map<ValueId, int> first_readers(const Placement& placement,
                                     const std::map<ValueId, const Node*>& transposes) {
  std::map<ValueId, int> first;
  for (const auto& [node, assignment] : placement) {
    for (const ValueId id : node->operands) {
      if (assignment.backend < 0 || !transposes.contains(id)) continue;
      int& backend = first.try_emplace(id, assignment.backend).first->second;
      backend = std::min(backend, assignment.backend);
    }
  }
  return first;
}

// As if the transposes were done. Their elements are in the wrong order, which costs no copy; it is
// only a question, and what is compiled is claimed again.
Program as_if_transposed(Program program, const std::map<ValueId, const Node*>& transposes) {
  for (const auto& [id, node] : transposes) {
    compiler::Constant constant = *program.values[node->operands[0]].constant;
    constant.shape = *compiler::constants_of(program.tensor(id).shape());
    program.values[id].constant = std::move(constant);
  }
  const std::function<void(compiler::Block&)> erase_from = [&](compiler::Block& block) {
    std::erase_if(block.nodes, [&](const Node& node) {
      return node.is(compiler::kTranspose) && transposes.contains(node.results[0]);
    });
    for (Node& node : block.nodes) std::ranges::for_each(node.regions, erase_from);
  };
  erase_from(program.main);
  for (compiler::Function& function : program.functions) erase_from(function.body);
  return program;
}

compiler::Values transpose_now(compiler::Rewriter& rewriter, const Node& node,
                               const compiler::Environment& environment) {
  const Program& program = rewriter.source();
  const compiler::Constant& weights = *program.values[node.operands[0]].constant;
  const Integers shape = *compiler::constants_of(program.tensor(node.results[0]).shape());
  return {rewriter.builder().constant(
      environment.evaluate("transpose", {weights}, node.attributes, weights.dtype, shape))};
}

}  // namespace

std::optional<Program> with_weights_transposed(const Program& program,
                                               const compiler::Environment& environment,
                                               const Placement& placement, const Backends& backends,
                                               const Backend* state_memory,
                                               const Refusals& refusals) {
  std::map<ValueId, const Node*> transposes;
  for (const auto& [node, assignment] : placement) {
    if (transposes_constant(program, *node)) transposes[node->results[0]] = node;
  }
  if (transposes.empty()) return std::nullopt;

  std::set<const Node*> chosen;
  for (const auto& [node, reader] : placement) {
    for (const ValueId id : node->operands) {
      if (reader.backend < 0 || !transposes.contains(id)) continue;
      const Assignment& maker = placement.at(transposes[id]);
      const bool is_apart = reader.backend != maker.backend || reader.group != maker.group;
      if (is_apart) chosen.insert(transposes[id]);
    }
  }
  const std::map<ValueId, int> readers = first_readers(placement, transposes);
  if (std::ranges::any_of(readers, [](const auto& entry) { return entry.second > 0; })) {
    const Program question = as_if_transposed(program, transposes);
    const Placement answer = place(question, backends, state_memory, refusals);
    for (const auto& [id, backend] : first_readers(answer, transposes)) {
      if (!readers.contains(id) || backend < readers.at(id)) chosen.insert(transposes[id]);
    }
  }
  if (chosen.empty()) return std::nullopt;
  return rewrite(program, environment, [&](compiler::Rewriter& rewriter, const Node& node) {
    return chosen.contains(&node) ? std::optional(transpose_now(rewriter, node, environment))
                                  : std::nullopt;
  });
}

}  // namespace tenon::runtime
