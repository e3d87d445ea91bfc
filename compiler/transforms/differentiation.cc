#include "compiler/transforms/differentiation.h"

#include <algorithm>

#include "compiler/ir/captures.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"
#include "compiler/transforms/loops.h"

namespace tenon::compiler {

Differentiand::Differentiand(Builder& builder, const Builder::Body& function,
                             const Values& primals) {
  const auto is_ref = [](Value primal) { return primal.type().is<abstract::Ref>(); };
  Types types;
  for (const Value& primal : primals) {
    if (is_ref(primal)) {
      if (std::ranges::count(primals, primal) > 1)
        fail("a ref is passed twice to be differentiated\n  pass it once");
      continue;
    }
    types.push_back(primal.tensor());
    arguments.push_back(primal);
  }
  // A ref is passed as it is, since the function may also know it by another name.
  pure = record_pure(builder, types, [&](const Values& parameters) {
    Values all = primals;
    auto next = parameters.begin();
    for (Value& each : all) each = is_ref(each) ? each : *next++;
    return function(all);
  });
  arguments = joined(arguments, pure.captured_contents);

  size_t tensors = 0;
  for (const Value& primal : primals) {
    const Values& refs = pure.captured_refs;
    const size_t i = is_ref(primal)
                         ? types.size() + (std::ranges::find(refs, primal) - refs.begin())
                         : tensors++;
    const bool used = i < arguments.size();
    contents.push_back(used ? arguments[i] : ref_get(primal));
    sources.push_back(used && is_floating(contents.back().dtype()) ? pure.block.parameters[i] : -1);
  }
}

Values Differentiand::commit(Values results) const {
  const size_t own = pure.own_results(), tensors = arguments.size() - pure.captured_refs.size();
  for (size_t i = 0; i < pure.written.size(); ++i) {
    const Value ref = pure.captured_refs[pure.written[i] - tensors];
    ref.builder->apply_all(kRefAssign, {ref, results[own + i]});
  }
  results.resize(own);
  return results;
}

Value fitted(Value given, Value primal, std::string_view what, size_t position) {
  if (!given || !is_floating(primal.dtype())) return {};
  const std::string misfit = fmt::format("{} {} must be {}, not {}", what, position,
                                         primal.tensor().str(), given.tensor().str());
  if (given.dtype() != primal.dtype() || given.rank() != primal.rank()) fail("{}", misfit);
  return with_shape(given, primal.shape(), misfit);
}

Builder::Body decomposition(const Application& call, const std::vector<size_t>& positions) {
  return [&call, &positions](const Values& parameters) {
    Values operands = call.operands;
    for (size_t i = 0; i < positions.size(); ++i) operands[positions[i]] = parameters[i];
    const Application changed{call.builder, call.op, operands, call.attributes};
    return call.op.decompose ? call.op.decompose(changed)
                             : Values{call.op.differentiable_form(changed)};
  };
}

void require_differentiable(const Node& node, const Dependence& is_active) {
  if (node.op->derivative || node.op->decompose || node.op->differentiable_form) return;
  if (node.is(kCustomDerivative)) {
    if (!is_active.any(captures(node.regions[0])) && !is_active.any(captures(node.regions[1])))
      return;
    fail(
        "a function with a custom derivative uses a differentiated value from outside, which its "
        "rule cannot know of\n  pass that value as an argument");
  }
  if (node.is(kCall)) {
    fail(
        "{}: a recursive function cannot be differentiated\n  write it as a scan, or give it a "
        "custom derivative",
        describe(node));
  }
  fail(
      "{} has no derivative\n  give the function that uses it a custom derivative, or pass its "
      "operands through stop_gradient",
      describe(node));
}

std::string describe(const Node& node) {
  return node.label.empty() ? std::string(node.op->name())
                            : fmt::format("{} \"{}\"", node.op->name(), node.label);
}

}  // namespace tenon::compiler
