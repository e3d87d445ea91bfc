// Reverse mode: each operation, from the last to the first, is linearised and then transposed. So
// its one derivative rule serves both modes, and what the rule computes stands just before its use.
//
// Branches, loop bodies and composites are computed again on the way back. A scan keeps only what
// it carries into each iteration or, of a tensor that it writes in parts, only the parts that it
// reads.
#include <algorithm>
#include <utility>

#include "compiler/ir/captures.h"
#include "compiler/ops/control.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/transform_rules.h"
#include "compiler/transforms/differentiation.h"
#include "compiler/transforms/loops.h"
#include "compiler/transforms/partial_access.h"
#include "compiler/transforms/transforms.h"

namespace tenon::compiler {
namespace {

using Cotangents = std::unordered_map<ValueId, Value>;

// The region from tangents of the operands at `positions` to that of the result, if it has one.
Block linearise(const Application& call, Value result, const std::vector<size_t>& positions) {
  Types types;
  for (const size_t i : positions) types.push_back(call[i].type());
  return call.builder.region(types, [&](const Values& parameters) -> Values {
    Values tangents(call.operands.size());
    for (size_t i = 0; i < positions.size(); ++i) tangents[positions[i]] = parameters[i];
    const Value tangent = call.op.derivative({{call}, result, tangents});
    return {tangent.shape() == result.shape() ? tangent : broadcast(tangent, result.shape())};
  });
}

// The cotangents of the parameters of a region that is linear in them.
Values transpose_region(Builder& builder, const Block& block, Value cotangent) {
  const Dependence is_linear(block, block.parameters,
                             [](const Node&, ValueId, bool uses) { return uses; });
  Rewriter known(builder);
  for (const Node& node : block.nodes) {
    if (is_linear.any(node.results)) continue;
    const Values results = known.copy(node);
    if (!results.empty()) known.map(node.results[0], results[0]);
  }
  Cotangents cotangents{{block.results[0], cotangent}};
  for (auto next = block.nodes.rbegin(); next != block.nodes.rend(); ++next) {
    const Node& node = *next;
    if (!is_linear.any(node.results) || !cotangents[node.results[0]]) continue;
    const Values operands = known.values(node.operands);
    const Application call{builder, *node.op, operands, node.attributes};
    // Last first: a scatter's update then reads the cotangent before the target's part overwrites
    // it.
    for (size_t i = operands.size(); i-- > 0;) {
      if (!is_linear(node.operands[i])) continue;
      const Value part = node.op->transpose({{call}, i, cotangents[node.results[0]]});
      Value& sum = cotangents[node.operands[i]];
      sum = plus(sum, unbroadcast(part, operands[i].shape()));
    }
  }
  Values results;
  for (const ValueId parameter : block.parameters) results.push_back(cotangents[parameter]);
  return results;
}

class Reverse {
 public:
  Reverse(Builder& builder, const Builder::Body& function, const Values& primals)
      : builder_(builder),
        recorded_(builder, function, primals),
        is_active_(Dependence::of_tangents(builder, recorded_.pure.block, recorded_.sources)),
        in_parts_(used_in_parts(recorded_.pure.block)),
        rewriter_(builder, [this](Rewriter&, const Node& node) { return forward(node); }),
        results_(recorded_.commit(rewriter_.replay(recorded_.pure.block, recorded_.arguments))) {}

  const Values& results() const { return results_; }

  Values pull_back(const Values& cotangents) {
    run(cotangents);
    Values gradients;
    for (size_t i = 0; i < recorded_.sources.size(); ++i) {
      const Value sum = cotangents_[recorded_.sources[i]];
      gradients.push_back(sum ? sum : zeros_like(recorded_.contents[i]));
    }
    return gradients;
  }

 private:
  void run(Values seeds) {
    if (seeds.size() != results_.size()) {
      fail("vjp needs a cotangent for each of the {} results, but has {}", results_.size(),
           seeds.size());
    }
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (seeds[i]) seeds[i] = fitted(seeds[i], results_[i], "vjp: cotangent", i);
    }
    cotangents_.clear();
    sinks_.clear();
    backward(recorded_.pure.block, seeds);
  }

  static bool can_stack_carried(const Builder& builder, const Loop& loop) {
    return loop.node.regions[0].binds.empty() &&
           std::ranges::all_of(loop.parameters.carried,
                               [&](ValueId id) { return builder.info(id).type.is<Tensor>(); });
  }

  // On the way forward, a scan also stacks its residuals.
  std::optional<Values> forward(const Node& node) {
    if (reads_part(node) && kept_reads_.contains(node.results[0]))
      return Values{kept_reads_.at(node.results[0])};
    if (!node.is(kScan) || !is_active_.any(node.results)) return std::nullopt;
    const Loop loop(node);
    if (!can_stack_carried(builder_, loop)) return std::nullopt;
    const Residuals& residuals = residuals_.try_emplace(&node, builder_, loop).first->second;
    const LoopValues results = rebuild(
        rewriter_, loop, values_of(rewriter_, loop.operands), [&](const LoopValues& parameters) {
          LoopValues yields = replay_body(rewriter_, loop, parameters);
          for (size_t i = 0; i < parameters.carried.size(); ++i) {
            if (residuals.is_kept[i]) yields.slices.push_back(parameters.carried[i]);
          }
          yields.slices = joined(yields.slices, rewriter_.values(residuals.reads));
          return yields;
        });
    histories_[&node].assign(results.slices.begin() + loop.results.slices.size(),
                             results.slices.end());
    return own_results(loop, results);
  }

  void add(ValueId id, Value part) {
    if (!part || !is_active_(id)) return;
    part = with_shape(part, rewriter_.value(id).shape());
    if (sinks_.contains(id)) return ref_add(sinks_[id], widened(part));
    cotangents_[id] = plus(cotangents_[id], part);
  }

  Values dense_cotangents(const ValueIds& ids) {
    Values values;
    for (const ValueId id : ids)
      values.push_back(cotangents_[id] ? cotangents_[id] : zeros_like(rewriter_.value(id)));
    return values;
  }

  void backward(const Block& block, const Values& seeds) {
    for (size_t i = 0; i < seeds.size(); ++i) add(block.results[i], seeds[i]);
    const std::string outer_label = builder_.set_label({});
    std::vector<Cotangents> replaced;  // For each remat that it is inside.
    for (auto next = block.nodes.rbegin(); next != block.nodes.rend(); ++next) {
      const Node& node = *next;
      if (node.is(kRematEnd)) replaced.push_back(compute_again(marked_before(block, node)));
      if (node.is(kRematBegin) && !replaced.empty()) {
        for (const auto& [id, value] : replaced.back()) rewriter_.map(id, value);
        replaced.pop_back();
      }
      Values given;
      for (const ValueId result : node.results) given.push_back(cotangents_[result]);
      if (std::ranges::count(given, Value()) == std::ssize(given)) continue;
      builder_.set_label(node.label);
      if (node.is(kCond)) {
        back_through_cond(node, given);
      } else if (is_loop(node)) {
        back_through_loop(Loop(node), given);
      } else {
        require_differentiable(node, is_active_);
        node.is(kCustomDerivative) ? back_by_custom_rule(node)
                                   : back_through_operation(node, given);
      }
    }
    builder_.set_label(outer_label);
  }

  // The nodes between a remat's end and its beginning.
  static std::span<const Node> marked_before(const Block& block, const Node& end) {
    const Node* first = &end;
    for (int depth = 1; depth > 0 && first != block.nodes.data();) {
      --first;
      depth += first->is(kRematEnd) - first->is(kRematBegin);
    }
    return {first, &end};
  }

  // On copies of what they take from outside, or the builder would share the first results. Returns
  // what those copies have replaced.
  Cotangents compute_again(std::span<const Node> nodes) {
    Cotangents replaced;
    for (const ValueId id : captures(Block{.nodes = {nodes.begin(), nodes.end()}})) {
      const Value outer = rewriter_.value(id);
      if (outer.constant() || !outer.type().is<Tensor>() || !is_floating(outer.dtype())) continue;
      replaced[id] = outer;
      rewriter_.map(id, builder_.apply(kCopy, {outer}));
    }
    for (const Node& node : nodes) {
      if (node.results.empty()) continue;
      builder_.set_label(node.label);
      std::optional<Values> results = forward(node);
      if (!results) results = rewriter_.copy(node);
      for (size_t i = 0; i < node.results.size(); ++i)
        rewriter_.map(node.results[i], results->at(i), node.binds);
    }
    return replaced;
  }

  // Goes back through a region that was just replayed, and returns the cotangents of `wanted`.
  Values backward_inside(const Block& region, const Values& seeds, const ValueIds& wanted) {
    Cotangents outer = std::exchange(cotangents_, {});
    backward(region, seeds);
    const Values found = dense_cotangents(wanted);
    cotangents_ = std::move(outer);
    return found;
  }

  void back_through_operation(const Node& node, const Values& cotangents) {
    const Values operands = rewriter_.values(node.operands);
    const Attributes attributes = rewriter_.attributes(node);
    const Application call{builder_, *node.op, operands, attributes};
    if (reads_part(node) && sinks_.contains(node.operands[0])) {
      return add_to_part(sinks_[node.operands[0]], call, widened(cotangents[0]));
    }
    // A scatter rounds after each update, so a sum in a narrow float takes the other way.
    if (reads_part(node) && in_parts_.contains(node.operands[0]) && call[0].dtype().bits >= 32)
      return scatter_into(cotangents_[node.operands[0]], call, cotangents[0]);
    std::vector<size_t> positions;
    Values moving;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!is_active_(node.operands[i])) continue;
      positions.push_back(i);
      moving.push_back(operands[i]);
    }
    if (node.op->pullback) {
      std::vector<bool> wanted(operands.size());
      for (const size_t i : positions) wanted[i] = true;
      const Values parts =
          node.op->pullback({{call}, rewriter_.value(node.results[0]), cotangents[0], wanted});
      for (size_t i = 0; i < parts.size(); ++i) add(node.operands[i], parts[i]);
      if (!parts.empty()) return;
    }
    const Values parts =
        node.op->derivative
            ? transpose_region(builder_,
                               linearise(call, rewriter_.value(node.results[0]), positions),
                               cotangents[0])
            : vjp(builder_, decomposition(call, positions), moving).pullback(cotangents);
    for (size_t i = 0; i < positions.size(); ++i) add(node.operands[positions[i]], parts[i]);
  }

  // Such sums make a chain, which is later done in place.
  static void scatter_into(Value& sum, const Application& read, Value cotangent) {
    if (!sum) sum = zeros_like(read[0]);
    sum = &read.op == &kGather
              ? scatter(sum, cotangent, {read.operands.begin() + 1, read.operands.end()},
                        read.attributes.integer("axis"), "add")
              : with_window(sum, cotangent, read.attributes.dims("starts"),
                            read.attributes.dims("steps"), /*adds=*/true);
  }

  // A read of part of a tensor transposes to an accumulation into that part of a ref.
  void add_to_part(Value ref, const Application& read, Value cotangent) {
    const int rank = read[0].rank();
    const bool gathers = &read.op == &kGather;
    Attributes part = gathers ? Attributes{{"starts", Shape(rank, 0)},
                                           {"steps", Shape(rank, 1)},
                                           {"shape", read[0].shape()}}
                              : read.attributes;
    part.push_back({"permutation", as_dims(range(rank))});
    part.push_back({"axis", gathers ? read.attributes.dim("axis") : 0});
    builder_.apply_all(
        kRefAdd, joined<Values>({ref, cotangent}, {read.operands.begin() + 1, read.operands.end()}),
        part);
  }

  ValueIds without_sinks(const ValueIds& ids) const {
    ValueIds found = is_active_.among(ids);
    std::erase_if(found, [&](ValueId id) { return sinks_.contains(id); });
    return found;
  }

  void back_through_cond(const Node& node, const Values& given) {
    const ValueIds wanted = without_sinks(captures(node));
    const auto side = [&](const Block& region) {
      rewriter_.replay(region);
      return backward_inside(region, given, wanted);
    };
    const Values parts = cond(
        rewriter_.value(node.operands[0]), [&] { return side(node.regions[0]); },
        [&] { return side(node.regions[1]); });
    for (size_t i = 0; i < wanted.size(); ++i) add(wanted[i], parts[i]);
  }

  void back_through_loop(const Loop& loop, const Values& given) {
    const Node& node = loop.node;
    if (node.is(kWhile)) {
      fail(
          "{}: reverse mode cannot go through a loop whose number of iterations has no bound, "
          "since it must keep each of them\n  use a scan of the greatest length, with a cond "
          "inside, or use jvp",
          describe(node));
    }
    if (!can_stack_carried(builder_, loop)) {
      fail(
          "{}: reverse mode must keep what each iteration carries, so that must be tensors of one "
          "shape\n  carry a tensor of the final size, and write into it",
          describe(node));
    }
    // What the body uses from outside gathers its cotangent in a ref, of at least float32.
    const ValueIds shared = without_sinks(captures(node.regions[0]));
    for (const ValueId id : shared) {
      const Value primal = rewriter_.value(id);
      sinks_[id] = ref_new(broadcast(widened(scalar_like(primal, 0)), primal.shape()));
    }

    const size_t carried = loop.results.carried.size();
    const Values initial = dense_cotangents(is_active_.among(loop.results.carried));
    Values sequences = joined(histories_.at(&node), rewriter_.values(loop.operands.slices));
    const size_t inputs = sequences.size();
    std::ranges::copy_if(given.begin() + carried, given.end(), std::back_inserter(sequences),
                         [](Value each) { return !!each; });
    const auto body = [&](const Values& all) {
      const auto first = all.begin() + initial.size();
      replay_from_residuals(loop, {first, first + inputs});
      auto next_carried = all.begin(), next_slice = first + inputs;
      Values seeds(given.size());
      for (size_t i = 0; i < seeds.size(); ++i) {
        if (i < carried && is_active_(node.results[i])) seeds[i] = *next_carried++;
        if (i >= carried && given[i]) seeds[i] = *next_slice++;
      }
      Values parts =
          backward_inside(node.regions[0], seeds, is_active_.among(node.regions[0].parameters));
      for (const ValueId read : residuals_.at(&node).reads) kept_reads_.erase(read);
      return parts;
    };
    const Values parts = scan(builder_, rewriter_.dim(node.attributes.dim("length")), initial,
                              sequences, !node.attributes.integer("reverse"), body);

    for (const ValueId id : shared) {
      const Value sum = ref_freeze(sinks_.extract(id).mapped());
      add(id, convert(sum, rewriter_.value(id).dtype()));
    }
    auto next = parts.begin();
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (is_active_(node.regions[0].parameters[i])) add(node.operands[i], *next++);
    }
  }

  // `kept` is one iteration's residuals, and then its slices. Only the shape of a carried value
  // that was not kept is looked at, so the initial one stands in for it.
  void replay_from_residuals(const Loop& loop, const Values& kept) {
    const Residuals& residuals = residuals_.at(&loop.node);
    auto next = kept.begin();
    Values arguments;
    for (size_t i = 0; i < residuals.is_kept.size(); ++i)
      arguments.push_back(residuals.is_kept[i] ? *next++
                                               : rewriter_.value(loop.operands.carried[i]));
    for (const ValueId read : residuals.reads) kept_reads_[read] = *next++;
    rewriter_.replay(loop.node.regions[0], joined<Values>(arguments, {next, kept.end()}));
  }

  void back_by_custom_rule(const Node& node) {
    Rewriter plain = rewriter_.fork(captures(node));
    const Values operands = plain.values(node.operands), given = dense_cotangents(node.results);
    const Values known = joined(operands, rewriter_.values(node.results));
    const auto rule = [&](const Values& last) {
      return plain.replay(node.regions[1], joined(known, last));
    };
    Values zeros;
    for (const Value& operand : operands) zeros.push_back(zeros_like(operand));
    // A forward rule is linear, so its pullback at any point is its transpose.
    const Values parts = node.attributes.integer("reverse")
                             ? rule(given)
                             : vjp(builder_, rule, zeros).pullback(given);
    for (size_t i = 0; i < parts.size(); ++i) add(node.operands[i], parts[i]);
  }

  Builder& builder_;
  Differentiand recorded_;
  Dependence is_active_;
  std::set<ValueId> in_parts_;
  Rewriter rewriter_;
  std::unordered_map<const Node*, Residuals> residuals_;
  std::unordered_map<const Node*, Values> histories_;  // The residuals of all iterations.
  Cotangents kept_reads_;  // Those of the iterations that it is going back through.
  Values results_;
  Cotangents cotangents_;
  Cotangents sinks_;  // The refs in which some cotangents gather instead.
};

}  // namespace

Vjp vjp(Builder& builder, const Builder::Body& function, const Values& primals) {
  const auto reverse = std::make_shared<Reverse>(builder, function, primals);
  return {reverse->results(),
          [reverse](const Values& cotangents) { return reverse->pull_back(cotangents); }};
}

ValueAndGrad value_and_grad(Builder& builder, const Builder::Body& function,
                            const Values& primals) {
  for (const Value& primal : primals) {
    const DType dtype =
        primal.type().is<abstract::Ref>() ? contents(primal).dtype() : primal.dtype();
    if (is_floating(dtype)) continue;
    fail(
        "grad cannot differentiate with respect to {}\n  convert it to floating point, or leave it "
        "out",
        primal.type().str());
  }
  const Vjp linearised = vjp(builder, function, primals);
  const Values& results = linearised.results;
  const Tensor* loss = results.empty() ? nullptr : results[0].type().get_if<Tensor>();
  if (!loss || loss->rank() != 0 || !is_floating(loss->dtype())) {
    fail(
        "grad needs a function that returns a floating-point scalar, not {}\n  sum the result, or "
        "use vjp",
        results.empty() ? "nothing" : results[0].type().str());
  }
  Values cotangents(results.size());
  cotangents[0] = scalar_like(results[0], 1);
  return {results, linearised.pullback(cotangents)};
}

}  // namespace tenon::compiler
