#include "runtime/planning/decomposition.h"

#include <unordered_map>

#include "compiler/ops/rules.h"
#include "compiler/ops/types.h"

namespace tenon::runtime {

using namespace compiler;

Program decomposition_of(const Program& program, const Node& node, const Environment& environment) {
  Builder builder(environment);
  std::unordered_map<Dim, Dim> symbols;
  const auto rename = [&](const Dim& dim) {
    if (dim.constant()) return dim;
    if (!symbols.contains(dim))
      symbols[dim] = builder.input({}, Tensor(abstract::boolean, {Dim::unknown()})).dim(0);
    return symbols[dim];
  };
  Values operands;
  for (const ValueId id : node.operands)
    operands.push_back(builder.input({}, map_sizes(program.type(id), rename)));
  Attributes attributes = node.attributes;
  Attributes::for_each_dim(attributes, [&](Dim& dim) { dim = rename(dim); });
  const Values results = node.op->decompose({builder, *node.op, operands, attributes});
  return builder.finish(std::vector<Output>(results.size()), results);
}

}  // namespace tenon::runtime
