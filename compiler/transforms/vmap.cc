// Batching: an interpreter in which a value that differs between instances has the batch as an
// extra first axis. What has no batched form runs in a loop over the batch.
#include <algorithm>

#include "compiler/ir/captures.h"
#include "compiler/ops/control.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/transform_rules.h"
#include "compiler/transforms/dependence.h"
#include "compiler/transforms/discharge.h"
#include "compiler/transforms/loops.h"
#include "compiler/transforms/transforms.h"

namespace tenon::compiler {
namespace {

// Whether it may fail, or never end, for an instance that was not meant to run it.
bool needs_its_guard(const Builder& builder, const Node& node) {
  if (node.is(kDiv) || node.is(kRem))
    return !is_floating(builder.info(node.results[0]).type.as<Tensor>().dtype());
  if (node.is(kGather) || node.is(kScatter)) return true;
  const bool only_groups = node.is(kCond) || node.is(kScan) || node.is(kCustomDerivative) ||
                           node.is(kStopGradient) || node.is(kRematBegin) || node.is(kRematEnd);
  return node.op->custom || (node.op->form == Form::kHost && !only_groups);
}

class Batcher {
 public:
  Batcher(Builder& builder, const Block& block, const ValueIds& mapped, std::string name, Dim size)
      : builder_(builder),
        block_(block),
        name_(std::move(name)),
        size_(std::move(size)),
        is_batched_(dependence_on(mapped)),
        rewriter_(builder, [this](Rewriter&, const Node& node) { return step(node); }) {}

  void run(const Values& arguments) {
    for_each_node(block_, [&](const Node& node) { is_ragged_ |= has_sizes_of_its_own(node); });
    if (!is_ragged_) {
      results_ = rewriter_.replay(block_, arguments);
      return;
    }

    for (size_t i = 0; i < arguments.size(); ++i)
      rewriter_.map(block_.parameters[i], arguments[i], block_.binds);
    results_ = in_a_loop(block_.parameters, [&](Rewriter& one) { return one.replay(block_); });
    is_batched_ =
        dependence_on(joined(is_batched_.among(block_.parameters), made_from_inner_sizes()));
  }

  // A result of the block for each instance, along a first axis.
  Value stacked(size_t i) const {
    return is_ragged_ || is_batched_(block_.results[i]) ? results_[i] : lift(results_[i]);
  }

  // The one value that a result has for all instances, or nothing if they may differ.
  Value shared(size_t i) const {
    if (is_batched_(block_.results[i])) return {};
    return is_ragged_ ? squeeze(slice_axis(results_[i], 0, 0, 1), {0}) : results_[i];
  }

 private:
  Dependence dependence_on(const ValueIds& sources) const {
    return {block_, sources, [this](const Node& node, ValueId, bool uses_batched) {
              return is_ours(node) ? node.is(kAxisIndex) : uses_batched;
            }};
  }

  // Through a size that is found inside the block, these may depend on the instance although no
  // operand does.
  ValueIds made_from_inner_sizes() const {
    ValueIds made;
    for_each_node(block_, [&](const Node& node) {
      bool is_inner = false;
      Attributes::for_each_dim(node.attributes,
                               [&](const Dim& size) { is_inner |= !builder_.in_scope(size); });
      if (is_inner) made.insert(made.end(), node.results.begin(), node.results.end());
    });
    return made;
  }

  Value lift(Value x) const { return broadcast(x, prepended(size_, x.shape())); }
  bool is_ours(const Node& node) const {
    return (node.is(kAxisSum) || node.is(kAxisIndex)) && node.attributes.text("axis") == name_;
  }

  // Whether the instances may differ in a size, or in the length of a list.
  bool has_sizes_of_its_own(const Node& node) const {
    if (!is_batched_.any(node.results)) return false;
    const auto is_list = [&](ValueId id) { return !builder_.info(id).type.is<Tensor>(); };
    if (std::ranges::any_of(is_batched_.among(node.results), is_list)) return true;
    return !node.binds.empty() && (node.regions.empty() || diverges(node));
  }

  bool diverges(const Node& node) const {
    if (node.is(kCond)) return is_batched_(node.operands[0]);
    return node.is(kWhile) && is_batched_.any({node.operands[0], node.regions[0].results[0]});
  }

  // The values, with a batch axis wherever their counterparts in `slots` have one.
  Values lifted_like(const ValueIds& ids, const ValueIds& slots) {
    Values values = rewriter_.values(ids);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (is_batched_(slots[i]) && !is_batched_(ids[i])) values[i] = lift(values[i]);
    }
    return values;
  }

  std::optional<Values> step(const Node& node) {
    if (is_ours(node)) return Values{across_axis(node)};
    if (diverges(node))
      return node.is(kCond) && can_run_both(node) ? select_branch(node) : in_a_loop(node);
    if (node.is(kCond)) {
      return cond(
          rewriter_.value(node.operands[0]), [&] { return replay_branch(node, 0); },
          [&] { return replay_branch(node, 1); });
    }
    if (is_loop(node)) return repeat(Loop(node));
    if (!is_batched_.any(node.results))
      return is_batched_.any(node.operands) ? std::optional(in_a_loop(node)) : std::nullopt;
    if (node.is(kCustomDerivative)) return with_custom_derivative(node);
    const Values results = by_rule(node);
    return results.empty() ? in_a_loop(node) : results;
  }

  Value across_axis(const Node& node) {
    if (node.is(kAxisIndex)) return iota(builder_, size_);
    const Value x = rewriter_.value(node.operands[0]);
    return is_batched_(node.operands[0]) ? squeeze(reduce_sum(x, {0}), {0})
                                         : x * size(builder_, size_, x.dtype());
  }

  // Empty if the operation has no rule for these operands.
  Values by_rule(const Node& node) {
    const Operation& op = *node.op;
    if (!op.batch && !op.decompose && op.form != Form::kElementwise) return {};
    const Values operands = rewriter_.values(node.operands);
    const Attributes attributes = rewriter_.attributes(node);
    std::vector<bool> batched;
    std::vector<std::optional<int64_t>> axes;
    for (const ValueId id : node.operands) {
      batched.push_back(is_batched_(id));
      axes.push_back(is_batched_(id) ? std::optional(0) : std::nullopt);
    }
    const Batching call{{{builder_, op, operands, attributes}}, batched, size_};
    const Value own = op.batch                        ? op.batch(call)
                      : op.form == Form::kElementwise ? by_broadcasting(call)
                                                      : Value();
    Values results;
    if (own) {
      results = {own};
    } else if (op.batch_several) {
      results = op.batch_several(call);
    } else if (op.decompose) {
      const auto decomposed = [&](const Values& each) {
        return op.decompose({builder_, op, each, attributes});
      };
      results = vmap(builder_, decomposed, operands, axes);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Type instance = rewriter_.type(rewriter_.info(node.results[i]).type);
      results[i] = with_shape(results[i], prepended(size_, instance.as<Tensor>().shape()));
    }
    return results;
  }

  Values replay_branch(const Node& node, int side) {
    rewriter_.replay(node.regions[side]);
    return lifted_like(node.regions[side].results, node.results);
  }

  bool can_run_both(const Node& node) const {
    bool can = true;
    for (const Block& region : node.regions) {
      for_each_node(region, [&](const Node& inner) {
        can &= is_ours(inner) || !needs_its_guard(builder_, inner);
      });
    }
    return can;
  }

  Values select_branch(const Node& node) {
    const Value predicate = rewriter_.value(node.operands[0]);
    Values results = replay_for(predicate, node, 0);
    const Values otherwise = replay_for(~predicate, node, 1);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = select_instances(predicate, results[i], otherwise[i]);
    return results;
  }

  Value select_instances(Value chosen, Value a, Value b) const {
    return select(reshape(chosen, prepended(size_, Shape(a.rank() - 1, 1))), a, b);
  }

  // The instances that do not take the branch run it on the values of one that does. On their own
  // values its derivative might be NaN, which a cotangent of zero would not cancel.
  Values replay_for(Value takers, const Node& node, int side) {
    bool needs_everyone = false;
    for_each_node(node.regions[side], [&](const Node& inner) { needs_everyone |= is_ours(inner); });
    if (needs_everyone) return replay_branch(node, side);

    const Value ones = convert(takers, abstract::int32);
    const auto with_stand_ins = [&] {
      const ValueIds used = is_batched_.among(captures(node.regions[side]));
      const Values own = rewriter_.values(used);
      for (size_t i = 0; i < used.size(); ++i) {
        const Value stand_in = gather(stop_gradient(own[i]), {argmax(ones, 0)}, 0);
        rewriter_.map(used[i], select_instances(takers, own[i], stand_in));
      }
      Values results = replay_branch(node, side);
      for (size_t i = 0; i < used.size(); ++i) rewriter_.map(used[i], own[i]);
      return results;
    };
    const auto zeros = [&] {
      Values results;
      for (const ValueId id : node.results) {
        const Tensor type = rewriter_.type(rewriter_.info(id).type).as<Tensor>();
        results.push_back(full(builder_, prepended(size_, type.shape()), 0, type.dtype()));
      }
      return results;
    };
    return cond(less(scalar_like(ones, 0), squeeze(reduce_sum(ones, {0}), {0})), with_stand_ins,
                zeros);
  }

  Values repeat(const Loop& loop) {
    // A sequence is sliced along its first axis, so there the batch comes second.
    const auto swapped = [&](Values values, const ValueIds& ids) {
      for (size_t i = 0; i < ids.size(); ++i) {
        if (is_batched_(ids[i])) values[i] = move_axis(values[i], 0, 1);
      }
      return values;
    };
    const LoopValues operands{
        rewriter_.values(loop.operands.predicate),
        lifted_like(loop.operands.carried, loop.parameters.carried),
        swapped(rewriter_.values(loop.operands.slices), loop.operands.slices)};
    const LoopValues results =
        rebuild(rewriter_, loop, operands, [&](const LoopValues& parameters) {
          LoopValues yields = replay_body(rewriter_, loop, parameters);
          yields.carried = lifted_like(loop.yields.carried, loop.parameters.carried);
          return yields;
        });
    return joined(results.carried, swapped(results.slices, loop.results.slices));
  }

  Values with_custom_derivative(const Node& node) {
    const auto replay = [&](const Block& region, const Values& arguments) {
      Values results = rewriter_.replay(region, arguments);
      for (size_t i = 0; i < results.size(); ++i) {
        if (!is_batched_(region.results[i])) results[i] = lift(results[i]);
      }
      return results;
    };
    return custom_derivative(
        builder_, [&](const Values& arguments) { return replay(node.regions[0], arguments); },
        lifted_like(node.operands, node.regions[0].parameters),
        Mode(node.attributes.integer("reverse")),
        [&](const Values& arguments, const Values& results, const Values& given) {
          return replay(node.regions[1], joined(joined(arguments, results), given));
        });
  }

  Values in_a_loop(const Node& node) {
    return in_a_loop(captures(node), [&](Rewriter& one) { return one.copy(node); });
  }

  // Stacks what `instance` builds, from one instance's part of the values `used`.
  Values in_a_loop(const ValueIds& used, const std::function<Values(Rewriter&)>& instance) {
    const ValueIds batched = is_batched_.among(used);
    const Values sequences = joined(rewriter_.values(batched), {iota(builder_, size_)});
    bool is_built = false;
    const auto body = [&](const Values& slices) {
      Rewriter one =
          rewriter_.fork(used, [&](Rewriter&, const Node& node) -> std::optional<Values> {
            if (!is_ours(node)) return std::nullopt;
            if (node.is(kAxisIndex)) return Values{slices.back()};
            fail(
                "vmap: the instances cannot sum across axis \"{}\" where they differ in their "
                "sizes or in the path that they take\n  take the sum outside that branch or loop",
                name_);
          });
      for (size_t i = 0; i < batched.size(); ++i) one.map(batched[i], slices[i]);
      Values results = instance(one);
      is_built = true;
      return results;
    };
    try {
      return scan(builder_, size_, {}, sequences, false, body);
    } catch (const Error&) {
      if (!is_built) throw;
      fail(
          "vmap: a result must be a tensor whose sizes do not depend on the instance\n  for a "
          "window of one length, index with its start plus a range");
    }
  }

  Builder& builder_;
  const Block& block_;
  std::string name_;
  Dim size_;
  Dependence is_batched_;
  Rewriter rewriter_;
  bool is_ragged_ = false;
  Values results_;
};

// The type of one instance's part of a tensor or a ref.
Type without_axis(Value argument, int64_t axis) {
  const bool is_ref = argument.type().is<abstract::Ref>();
  const Tensor& whole = is_ref ? contents(argument) : argument.tensor();
  Shape shape = whole.shape();
  shape.erase(shape.begin() + axis);
  const Tensor part(whole.dtype(), shape);
  return is_ref ? Type(abstract::Ref{part}) : Type(part);
}

}  // namespace

Values vmap(Builder& builder, const Builder::Body& function, const Values& arguments,
            const std::vector<std::optional<int64_t>>& axes, const BatchAxis& batch) {
  if (axes.size() != arguments.size()) {
    fail("vmap needs an axis, or none, for each of the {} arguments, but has {}", arguments.size(),
         axes.size());
  }
  std::optional<Dim> size = batch.size;
  Values mapped, inputs;  // As given, and as tensors with the batch first.
  Integers mapped_axes;
  Types types;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!axes[i]) continue;
    const Value whole =
        arguments[i].type().is<abstract::Ref>() ? ref_get(arguments[i]) : arguments[i];
    if (*axes[i] < -whole.rank() || *axes[i] >= whole.rank()) {
      fail("vmap: argument {} is {}, which has no axis {}", i, whole.tensor().str(), *axes[i]);
    }
    mapped.push_back(arguments[i]);
    mapped_axes.push_back(normalise_axis(*axes[i], whole.rank()));
    types.push_back(without_axis(arguments[i], mapped_axes.back()));
    const Value input = move_axis(whole, *axes[i], 0);
    if (!size) size = input.dim(0);
    Shape shape = input.shape();
    shape[0] = *size;
    inputs.push_back(
        with_shape(input, shape, fmt::format("vmap: argument {} has another batch size", i)));
  }
  if (!size)
    fail("vmap has nothing to map over\n  give an argument an axis, or give the size of the batch");

  const PureFunction pure = record_pure(builder, types, [&](const Values& parameters) {
    Values all = arguments;
    auto next = parameters.begin();
    for (size_t i = 0; i < all.size(); ++i) all[i] = axes[i] ? *next++ : all[i];
    return function(all);
  });
  const Block& block = pure.block;
  Batcher batcher(builder, block,
                  {block.parameters.begin(), block.parameters.begin() + mapped.size()}, batch.name,
                  *size);
  batcher.run(joined(inputs, pure.captured_contents));

  const Values owners = joined(mapped, pure.captured_refs);
  for (size_t i = pure.own_results(); i < block.results.size(); ++i) {
    const size_t owner = pure.written[i - pure.own_results()];
    const Value ref = owners[owner];
    if (std::ranges::count(owners, ref) > 1)
      fail("a ref is passed twice to vmap, which writes it\n  pass it once, or pass a copy");
    const Value written = owner < mapped.size()
                              ? move_axis(batcher.stacked(i), 0, mapped_axes[owner])
                              : batcher.shared(i);
    if (!written) {
      fail(
          "vmap: each instance writes its own value to one {} that they all share\n  map over an "
          "axis of the ref too, or write the sum across a named axis",
          ref.type().str());
    }
    builder.apply_all(kRefAssign, {ref, written});
  }
  Values results;
  for (size_t i = 0; i < pure.own_results(); ++i) results.push_back(batcher.stacked(i));
  return results;
}

}  // namespace tenon::compiler
