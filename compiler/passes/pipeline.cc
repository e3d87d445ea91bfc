#include "compiler/passes/pipeline.h"

#include "compiler/ops/directives.h"
#include "compiler/passes/rewriter.h"

namespace tenon::compiler {

Program optimise(const Program& program, const Environment& environment) {
  return rewrite(program, environment,
                 [](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
                   if (node.is(kStopGradient)) return rewriter.values(node.operands);
                   if (node.is(kCustomDerivative))
                     return rewriter.replay(node.regions[0], rewriter.values(node.operands));
                   if (node.is(kAxisSum) || node.is(kAxisIndex))
                     fail("there is no axis named \"{}\"", node.attributes.text("axis"));
                   return std::nullopt;
                 });
}

}  // namespace tenon::compiler
