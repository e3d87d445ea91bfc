// Forward mode: an interpreter that computes a tangent beside each value.
#include "compiler/ir/captures.h"
#include "compiler/ops/control.h"
#include "compiler/ops/transform_rules.h"
#include "compiler/transforms/differentiation.h"
#include "compiler/transforms/loops.h"
#include "compiler/transforms/transforms.h"

namespace tenon::compiler {
namespace {

class Forward {
 public:
  Forward(Builder& builder, const Block& block, const ValueIds& sources)
      : builder_(builder),
        is_active_(Dependence::of_tangents(builder, block, sources)),
        rewriter_(builder, [this](Rewriter&, const Node& node) { return step(node); }) {}

  Rewriter& rewriter() { return rewriter_; }
  void set_tangent(ValueId id, Value tangent) { tangents_[id] = tangent; }

  Value dense_tangent(ValueId id) {
    return tangents_[id] ? tangents_[id] : zeros_like(rewriter_.value(id));
  }

 private:
  std::optional<Values> step(const Node& node) {
    if (!is_active_.any(node.results)) {
      return node.regions.empty() ? rewriter_.copy(node)
                                  : rewriter_.fork(captures(node)).copy(node);
    }
    if (node.is(kCond)) return branch(node);
    if (is_loop(node)) return repeat(Loop(node));
    require_differentiable(node, is_active_);
    if (node.is(kCustomDerivative)) return by_custom_rule(node);

    const Values operands = rewriter_.values(node.operands), results = rewriter_.copy(node);
    const Attributes attributes = rewriter_.attributes(node);
    const Application call{builder_, *node.op, operands, attributes};
    Values tangents, moving, motions;
    std::vector<size_t> positions;
    for (size_t i = 0; i < operands.size(); ++i) {
      tangents.push_back(tangents_[node.operands[i]]);
      if (!tangents[i]) continue;
      positions.push_back(i);
      moving.push_back(operands[i]);
      motions.push_back(tangents[i]);
    }
    Values found(results.size());
    if (!positions.empty()) {
      found = node.op->derivative
                  ? Values{node.op->derivative({{call}, results[0], tangents})}
                  : jvp(builder_, decomposition(call, positions), moving, motions).tangents;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_active_(node.results[i])) continue;
      const bool fits = !found[i] || found[i].shape() == results[i].shape();
      tangents_[node.results[i]] = fits ? found[i] : broadcast(found[i], results[i].shape());
    }
    return results;
  }

  // `values`, then the tangent of each of `ids` whose counterpart in `slots` can have one.
  Values with_tangents(Values values, const ValueIds& ids, const ValueIds& slots) {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (is_active_(slots[i])) values.push_back(dense_tangent(ids[i]));
    }
    return values;
  }

  // The inverse: notes the tangents that follow the values of `slots`.
  void take_tangents(const Values& values, const ValueIds& slots) {
    auto next = values.begin() + slots.size();
    for (size_t i = 0; i < slots.size(); ++i) {
      if (is_active_(slots[i])) tangents_[slots[i]] = with_shape(*next++, values[i].shape());
    }
  }

  Values branch(const Node& node) {
    const auto side = [&](const Block& region) {
      return with_tangents(rewriter_.replay(region), region.results, node.results);
    };
    Values results = cond(
        rewriter_.value(node.operands[0]), [&] { return side(node.regions[0]); },
        [&] { return side(node.regions[1]); });
    take_tangents(results, node.results);
    results.resize(node.results.size());
    return results;
  }

  Values repeat(const Loop& loop) {
    LoopValues operands = values_of(rewriter_, loop.operands);
    operands.carried =
        with_tangents(operands.carried, loop.operands.carried, loop.parameters.carried);
    operands.slices = with_tangents(operands.slices, loop.operands.slices, loop.parameters.slices);
    const LoopValues results =
        rebuild(rewriter_, loop, operands, [&](const LoopValues& parameters) {
          take_tangents(parameters.carried, loop.parameters.carried);
          take_tangents(parameters.slices, loop.parameters.slices);
          LoopValues yields = replay_body(rewriter_, loop, parameters);
          yields.carried = with_tangents(yields.carried, loop.yields.carried, loop.results.carried);
          yields.slices = with_tangents(yields.slices, loop.yields.slices, loop.results.slices);
          return yields;
        });
    take_tangents(results.carried, loop.results.carried);
    take_tangents(results.slices, loop.results.slices);
    return own_results(loop, results);
  }

  Values by_custom_rule(const Node& node) {
    if (node.attributes.integer("reverse")) {
      fail(
          "forward mode cannot use a custom derivative that is written for reverse mode\n  give "
          "the function a forward rule, which serves both");
    }
    Rewriter plain = rewriter_.fork(captures(node));
    const Values results = plain.copy(node);
    Values all = joined(plain.values(node.operands), results);
    for (const ValueId operand : node.operands) all.push_back(dense_tangent(operand));
    const Values tangents = plain.replay(node.regions[1], all);
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_active_(node.results[i]))
        tangents_[node.results[i]] = with_shape(tangents[i], results[i].shape());
    }
    return results;
  }

  Builder& builder_;
  Dependence is_active_;
  Rewriter rewriter_;
  std::unordered_map<ValueId, Value> tangents_;
};

}  // namespace

Jvp jvp(Builder& builder, const Builder::Body& function, const Values& primals,
        const Values& tangents) {
  if (primals.size() != tangents.size()) {
    fail("jvp needs a tangent for each of the {} primals, but has {}", primals.size(),
         tangents.size());
  }
  const Differentiand recorded(builder, function, primals);
  ValueIds moving;
  Values motions;
  for (size_t i = 0; i < primals.size(); ++i) {
    const Value tangent = fitted(tangents[i], recorded.contents[i], "jvp: tangent", i);
    if (!tangent || recorded.sources[i] < 0) continue;
    moving.push_back(recorded.sources[i]);
    motions.push_back(tangent);
  }
  const Block& block = recorded.pure.block;
  Forward forward(builder, block, moving);
  for (size_t i = 0; i < moving.size(); ++i) forward.set_tangent(moving[i], motions[i]);
  Jvp result{recorded.commit(forward.rewriter().replay(block, recorded.arguments))};
  for (size_t i = 0; i < result.results.size(); ++i)
    result.tangents.push_back(forward.dense_tangent(block.results[i]));
  return result;
}

}  // namespace tenon::compiler
