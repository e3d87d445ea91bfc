#include "compiler/passes/in_place.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/control.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/update_chains.h"

namespace tenon::compiler {
namespace {

Types has_no_results(const Application&) { return {}; }

Integers undone(const Integers& permutation) {
  Integers inverse(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

Shape unpermuted(const Shape& shape, const Integers& permutation) {
  Shape natural(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) natural[permutation[axis]] = shape[axis];
  return natural;
}

class InPlaceRewriter {
 public:
  InPlaceRewriter(const Program& program, const Environment& environment, RefOwner owner)
      : source_(program),
        chains_(find_update_chains(program, owner)),
        builder_(environment),
        rewriter_(builder_, program, [this](Rewriter&, const Node& node) { return visit(node); }) {}

  Program run() && {
    Values inputs;
    for (size_t i = 0; i < source_.inputs.size(); ++i)
      inputs.push_back(
          builder_.input(source_.inputs[i], parameter_type(source_.main.parameters[i])));
    return builder_.finish(source_.outputs, rewriter_.replay(source_.main, inputs));
  }

 private:
  // Values of the source that equal what a ref holds now, and that ref.
  using Current = std::map<ValueId, ValueId>;

  Type parameter_type(ValueId id) const {
    const auto* ref = source_.type(id).get_if<abstract::Ref>();
    if (!ref) return source_.type(id);
    const Tensor& held = ref->contents.as<Tensor>();
    Shape shape = held.shape();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (chains_.windows.contains({id, axis})) shape[axis] = Dim::unknown();
    }
    return abstract::Ref{held.with_shape(shape)};
  }

  Shape shape_of(ValueId id) const { return rewriter_.type(source_.type(id)).as<Tensor>().shape(); }

  void forget(ValueId ref) {
    std::erase_if(current_, [&](const auto& entry) { return entry.second == ref; });
  }

  std::optional<Values> visit(const Node& node) {
    if (const auto done = chains_.assignments.find(&node); done != chains_.assignments.end()) {
      if (const Node* const waiting = done->second) write(*waiting, chains_.links.at(waiting));
      return Values();
    }
    if (const auto link = chains_.links.find(&node); link != chains_.links.end()) {
      const bool writes = !node.is(kTranspose) && !node.is(kConvert) && !link->second.waits;
      return writes ? Values{write(node, link->second)} : rewriter_.copy(node);
    }
    if (node.is(kRefGet)) return Values{read(node)};

    const Current before = node.regions.empty() ? Current() : std::exchange(current_, {});
    const Values results = node.is(kCond) ? branch(node, before) : rewriter_.copy(node);
    if (!node.regions.empty()) current_ = before;
    for (const effects::Effect& effect : effects_of(node)) {
      if (effect.kind().mutates) forget(static_cast<ValueId>(effect.variable()));
    }
    return results;
  }

  // The type of a window's ref no longer says how long it is.
  Value read(const Node& node) {
    current_[node.results[0]] = node.operands[0];
    const Value ref = rewriter_.value(node.operands[0]);
    if (node.binds.empty()) return ref_get_as(ref, shape_of(node.results[0]));
    const Value whole = rewriter_.copy(node)[0];
    Shape shape = whole.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& declared = source_.tensor(node.results[0]).shape()[axis];
      if (declared.constant()) shape[axis] = declared;
    }
    return shape == whole.shape() ? whole : ref_get_as(ref, shape);
  }

  // What a branch took from outside would have to be a copy, so each reads the refs for itself.
  Values branch(const Node& node, const Current& current) {
    const auto replay = [&](const Block& block) {
      current_ = current;
      Values outer;
      for (const auto& [value, ref] : current) {
        outer.push_back(rewriter_.value(value));
        rewriter_.map(value, ref_get_as(rewriter_.value(ref), outer.back().shape()));
      }
      const Values results = rewriter_.replay(block);
      for (auto next = outer.begin(); const auto& entry : current)
        rewriter_.map(entry.first, *next++);
      return results;
    };
    return cond(
        rewriter_.value(node.operands[0]), [&] { return replay(node.regions[0]); },
        [&] { return replay(node.regions[1]); });
  }

  // Does to the ref what the node does to a copy of it, and gives the node's result.
  Value write(const Node& node, const UpdateLink& link) {
    forget(link.ref);
    const Value ref = rewriter_.value(link.ref);
    const Values operands = rewriter_.values(node.operands);
    const Attributes attributes = rewriter_.attributes(node);
    const Shape after = shape_of(node.results[0]);
    const int64_t axis = link.permutation[link.axis];
    const auto append = [&](Value part) {
      ref_append(ref, convert(transpose(part, undone(link.permutation)), contents(ref).dtype()),
                 axis);
    };
    if (node.is(kConcat)) {
      std::for_each(operands.begin() + 1, operands.end(), append);
    } else if (node.is(kPad)) {
      Shape added = after;
      added[link.axis] = attributes.dims("high")[link.axis];
      append(broadcast(operands[1], added));
    } else if (node.is(kSlice)) {
      builder_.apply_all(kRefKeep, {ref},
                         {{"axis", Dim(axis)},
                          {"start", attributes.dims("starts")[link.axis]},
                          {"length", after[link.axis]},
                          {"drops_end", Dim(!keeps_end(source_, node, link.axis))}});
    } else if (node.is(kGather)) {
      builder_.apply_all(kRefSelect, {ref, operands[1]}, {{"axis", Dim(axis)}});
    } else {
      Values parts = operands;
      parts[0] = ref;
      builder_.apply_all(attributes.text("combine") == "add" ? kRefAdd : kRefSet, parts,
                         {{"starts", Shape(after.size(), 0)},
                          {"steps", Shape(after.size(), 1)},
                          {"shape", unpermuted(after, link.permutation)},
                          {"permutation", as_dims(link.permutation)},
                          {"axis", Dim(link.axis)}});
    }
    const DType dtype = operands[0].dtype();
    if (std::ranges::is_sorted(link.permutation) && dtype == contents(ref).dtype())
      current_[node.results[0]] = link.ref;
    const Value read = convert(ref_get_as(ref, unpermuted(after, link.permutation)), dtype);
    return transpose(read, link.permutation);
  }

  const Program& source_;
  const UpdateChains chains_;
  Builder builder_;
  Rewriter rewriter_;
  Current current_;
};

}  // namespace

constinit const Operation kRefKeep{
    .word = {"ref_keep", "ref", "axis:int start:size length:size drops_end:int",
             "Cuts an axis to some of its positions."},
    .form = Form::kHost,
    .infer = has_no_results,
    .effects = writes_first_operand,
};

constinit const Operation kRefSelect{
    .word = {"ref_select", "ref rows", "axis:int", "Gathers along an axis, in place."},
    .form = Form::kHost,
    .infer = has_no_results,
    .effects = writes_first_operand,
};

std::optional<Program> update_in_place(const Program& program, const Environment& environment,
                                       RefOwner owner) {
  bool assigns = false;
  const auto look = [&](const Node& node) { assigns |= node.is(kRefAssign); };
  for_each_node(program.main, look);
  for (const Function& function : program.functions) for_each_node(function.body, look);
  if (!assigns) return std::nullopt;
  return InPlaceRewriter(program, environment, owner).run();
}

}  // namespace tenon::compiler
