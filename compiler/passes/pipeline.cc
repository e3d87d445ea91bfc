#include "compiler/passes/pipeline.h"

#include <algorithm>

#include "compiler/ops/directives.h"
#include "compiler/ops/quantisation.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/quantised.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/scatter_chains.h"
#include "compiler/passes/unrolling.h"

namespace tenon::compiler {
namespace {

constexpr Pattern kPatterns[] = {as_gated_activation, as_sigmoid,
                                 as_softmax,          as_normalisation,
                                 into_normalisation,  as_attention,
                                 into_weights,        without_padding,
                                 without_flattening,  without_transposed_product,
                                 without_unused_rows, without_repeated_heads,
                                 as_group_norm};

std::vector<int> count_uses(const Program& program) {
  std::vector<int> counts(program.values.size());
  const auto count_in = [&](const Block& block) {
    for (const Node& node : block.nodes) for_each_use(node, [&](ValueId id) { ++counts[id]; });
    for (const ValueId id : block.results) ++counts[id];
  };
  count_in(program.main);
  for (const Function& function : program.functions) count_in(function.body);
  return counts;
}

// The plugin that provides an axis names its operations after it.
Value on_plugin_axis(Rewriter& rewriter, const Node& node) {
  Builder& builder = rewriter.builder();
  const std::string& axis = node.attributes.text("axis");
  const Operation* op =
      builder.environment().find_custom(axis + (node.is(kAxisSum) ? ".AxisSum" : ".AxisIndex"));
  if (!op) {
    fail(
        "{}: there is no axis named \"{}\"\n  give that name to a vmap round it, or install the "
        "plugin of that name",
        node.op->name(), axis);
  }
  return builder.apply(*op, rewriter.values(node.operands));
}

std::optional<Values> without_directive(Rewriter& rewriter, const Node& node) {
  if (node.is(kStopGradient)) return rewriter.values(node.operands);
  if (node.is(kRematBegin) || node.is(kRematEnd)) return Values();
  if (node.is(kCustomDerivative))
    return rewriter.replay(node.regions[0], rewriter.values(node.operands));
  if (node.is(kQuantise) || node.is(kDequantise)) return rewriter.decompose(node);
  if (node.is(kAxisSum) || node.is(kAxisIndex)) return Values{on_plugin_axis(rewriter, node)};
  return std::nullopt;
}

Value improved(Value x, const Uses& uses) {
  if (!x.producer() || !x.type().is<Tensor>() || !is_floating(x.dtype())) return x;
  for (const Pattern pattern : kPatterns) {
    // Shapes differ where a constant of a formula also stretched its result.
    if (const Value better = pattern(x, uses); better && better.type() == x.type()) return better;
  }
  return x;
}

Program with_patterns(const Program& program, const Environment& environment) {
  const std::vector<int> counts = count_uses(program);
  Uses uses;
  return rewrite(program, environment, [&](Rewriter& rewriter, const Node& node) {
    std::optional<Values> results = without_directive(rewriter, node);
    if (!results) results = unrolled(rewriter, node);
    if (!results) results = rewriter.copy(node);
    if (results->size() == 1) {
      Value& result = results->front();
      result = improved(result, uses);
      uses.add(result, counts[node.results[0]]);
    }
    return results;
  });
}

}  // namespace

Program with_composites(const Program& program, const Environment& environment) {
  const bool is_plain = environment.optimise && !has_quantised_values(program);
  return is_plain ? with_patterns(program, environment) : program;
}

Program optimise(const Program& program, const Environment& environment) {
  if (!environment.optimise) return rewrite(program, environment, without_directive);
  Program simpler = has_quantised_values(program)
                        ? with_patterns(keep_quantised(program, environment), environment)
                        : with_patterns(program, environment);
  return with_chains_in_refs(std::move(simpler), environment);
}

}  // namespace tenon::compiler
