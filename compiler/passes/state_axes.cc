#include "compiler/passes/state_axes.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ops/rules.h"
#include "compiler/passes/in_place.h"

namespace tenon::compiler {
namespace {

// The count of a model's random draws, which says nothing of its inputs.
constexpr std::string_view kRandomDraws = "random_draws";

std::set<ValueId> always_written(const Block& block) {
  std::set<ValueId> refs;
  for (const Node& node : block.nodes) {
    if (node.is(kCond)) {
      std::ranges::set_intersection(always_written(node.regions[0]),
                                    always_written(node.regions[1]),
                                    std::inserter(refs, refs.end()));
      continue;
    }
    for (const effects::Effect& effect : effects_of(node)) {
      if (effect.kind().mutates) refs.insert(static_cast<ValueId>(effect.variable()));
    }
  }
  return refs;
}

std::optional<int> first_axis(const Shape& shape, const std::function<bool(int)>& fits) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (fits(axis)) return axis;
  }
  return std::nullopt;
}

class AxisFinder {
 public:
  explicit AxisFinder(const Program& program)
      : program_(program), always_written_(always_written(program.main)) {
    for_each_node(program.main, [&](const Node& node) {
      for (const ValueId id : node.operands) {
        if (node.op->effects && program.type(id).is<abstract::Ref>())
          accesses_[id].push_back(&node);
      }
      for (const ValueId id : node.results) makers_[id] = &node;
    });
    note_dependence_on_state(program.main);
    for (const ValueId id : program.main.parameters) {
      const auto* input = program.type(id).get_if<Tensor>();
      if (!input || input->rank() == 0) continue;
      leading_sizes_.push_back(input->shape()[0]);
    }
  }

  StateAxes axes_of(ValueId ref, const Shape& shape) {
    StateAxes axes;
    axes.length =
        first_axis(shape, [&](int axis) { return shape[axis].is_unknown() && grows(ref, axis); });
    axes.can_be_cut_back = axes.length ? only_adds_to_end(ref) : is_set_without_history(ref);
    find_rows(ref, shape, axes);
    return axes;
  }

  bool leads_an_input(const Dim& size) const {
    return std::ranges::count(leading_sizes_, size) > 0;
  }

 private:
  void find_rows(ValueId ref, const Shape& shape, StateAxes& axes) {
    const auto is_open = [&](int axis) { return axis != axes.length && !shape[axis].constant(); };
    for (int axis = 0; axis < std::ssize(shape) && !axes.rows; ++axis) {
      const std::optional<int64_t> times =
          is_open(axis) ? multiple_of_batch(shape[axis]) : std::nullopt;
      if (!times) continue;
      axes.rows = axis;
      axes.rows_per_item = *times;
    }
    for (const Node* node : accesses_[ref]) {
      if (axes.rows || !node->is(kRefSelect)) continue;
      const auto axis = static_cast<int>(node->attributes.integer("axis"));
      if (is_open(axis)) axes.rows = axis;
    }
    if (axes.rows) return;
    // That of an input whose time comes first, or one that starts as a single zero.
    axes.rows = first_axis(shape, is_open);
    if (axes.rows && !shape[*axes.rows].is_unknown() && !shape[*axes.rows].as_symbol())
      axes.rows_per_item = 0;
  }

  std::optional<int64_t> multiple_of_batch(const Dim& size) const {
    for (const Dim& batch : leading_sizes_) {
      const std::optional<std::string> name = batch.as_symbol();
      if (!name || size.is_unknown()) continue;
      const std::optional<int64_t> times = size.substitute({{*name, 1}}).constant();
      if (times > 0 && size == batch * *times) return times;
    }
    return std::nullopt;
  }

  // Whether the program appends there, or assigns something that is longer than what it has read.
  bool grows(ValueId ref, int axis) {
    Shape lengths_read;
    for (const Node* node : accesses_[ref]) {
      if (node->is(kRefAppend) && node->attributes.integer("axis") == axis) return true;
      if (node->is(kRefGet))
        lengths_read.push_back(program_.tensor(node->results[0]).shape()[axis]);
      if (!node->is(kRefAssign)) continue;
      const Dim& next = program_.tensor(node->operands[1]).shape()[axis];
      const auto is_shorter = [&](const Dim& read) {
        return read != next && proves_less_equal(read, next);
      };
      if (std::ranges::any_of(lengths_read, is_shorter)) return true;
    }
    return false;
  }

  // An assignment that owes nothing to the state starts a new history.
  bool only_adds_to_end(ValueId ref) {
    return std::ranges::all_of(accesses_[ref], [&](const Node* node) {
      return !node->is(kRefAssign) || !from_state_.contains(node->operands[1]) ||
             begins_with_contents(node->operands[1], ref);
    });
  }

  bool begins_with_contents(ValueId id, ValueId ref) const {
    for (; makers_.contains(id); id = makers_.at(id)->operands[0]) {
      const Node& node = *makers_.at(id);
      if (node.is(kRefGet)) return node.operands[0] == ref;
      if (node.is(kCond)) {
        const size_t result = std::ranges::find(node.results, id) - node.results.begin();
        return std::ranges::all_of(node.regions, [&](const Block& branch) {
          const ValueId own = branch.results[result];
          return !from_state_.contains(own) || begins_with_contents(own, ref);
        });
      }
      const bool keeps_order =
          node.is(kConcat) || node.is(kConvert) || node.is(kReshape) || node.is(kTranspose) ||
          node.is(kGather) || node.is(kScatter) ||
          (node.is(kPad) && std::ranges::count(node.attributes.dims("low"), 0) ==
                                std::ssize(node.attributes.dims("low"))) ||
          (node.is(kSlice) && std::ranges::count(node.attributes.dims("steps"), 1) ==
                                  std::ssize(node.attributes.dims("steps")));
      if (!keeps_order) return false;
    }
    return false;
  }

  // As an encoder's cache is: in one branch, from the inputs alone.
  bool is_set_without_history(ValueId ref) {
    return !always_written_.contains(ref) &&
           std::ranges::all_of(accesses_[ref], [&](const Node* node) {
             return node->is(kRefGet) ||
                    (node->is(kRefAssign) && !from_state_.contains(node->operands[1]));
           });
  }

  void note_dependence_on_state(const Block& block) {
    for (const Node& node : block.nodes) {
      for (const Block& region : node.regions) note_dependence_on_state(region);
      bool depends = node.is(kRefGet);
      for_each_use(node, [&](ValueId id) { depends |= from_state_.contains(id); });
      for (size_t i = 0; depends && i < node.results.size(); ++i) {
        const auto gives_state = [&](const Block& branch) {
          return from_state_.contains(branch.results[i]);
        };
        if (!node.is(kCond) || std::ranges::any_of(node.regions, gives_state))
          from_state_.insert(node.results[i]);
      }
    }
  }

  const Program& program_;
  const std::set<ValueId> always_written_;
  std::unordered_map<ValueId, std::vector<const Node*>> accesses_;  // By ref.
  std::unordered_map<ValueId, const Node*> makers_;
  std::unordered_set<ValueId> from_state_;  // The values that depend on a ref's elements.
  Shape leading_sizes_;
};

}  // namespace

std::vector<StateAxes> find_state_axes(const Program& program, const Types& declared) {
  std::vector<StateAxes> all;
  if (std::ranges::none_of(declared, &Type::is<abstract::Ref>)) return all;
  AxisFinder finder(program);
  std::vector<Shape> shapes;
  for (size_t i = 0; i < declared.size(); ++i) {
    const auto* type = declared[i].get_if<abstract::Ref>();
    if (!type) continue;
    shapes.push_back(type->contents.as<Tensor>().shape());
    all.push_back(finder.axes_of(program.main.parameters[i], shapes.back()));
    all.back().can_be_cut_back |= program.inputs[i].name == kRandomDraws;
  }
  // Only in a model with no open batch is a number taken for one.
  if (std::ranges::any_of(all, [](const StateAxes& axes) { return !!axes.rows; })) return all;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!shapes[i].empty() && all[i].length != 0 && finder.leads_an_input(shapes[i][0]))
      all[i].rows = 0;
  }
  return all;
}

}  // namespace tenon::compiler
