#include "compiler/passes/state_axes.h"

#include <algorithm>
#include <set>
#include <unordered_map>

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
  explicit AxisFinder(const Program& program) : program_(program) {
    for_each_node(program.main, [&](const Node& node) {
      if (node.op->effects && !node.operands.empty()) accesses_[node.operands[0]].push_back(&node);
    });
    for (const ValueId id : program.main.parameters) {
      const auto* input = program.type(id).get_if<Tensor>();
      if (input && input->rank() > 0) leading_sizes_.push_back(input->shape()[0]);
    }
  }

  std::optional<int> length_axis(ValueId ref, const Shape& shape) {
    return first_axis(shape,
                      [&](int axis) { return shape[axis].is_unknown() && grows(ref, axis); });
  }

  std::optional<int> row_axis(ValueId ref, const Shape& shape, std::optional<int> length) {
    for (const Node* node : accesses_[ref]) {
      if (node->is(kRefSelect)) return node->attributes.integer("axis");
    }
    const auto is_open = [&](int axis) { return axis != length && !shape[axis].constant(); };
    const auto leads_an_input = [&](int axis) {
      return std::ranges::count(leading_sizes_, shape[axis]) > 0;
    };
    if (const auto axis = first_axis(shape, [&](int i) { return is_open(i) && leads_an_input(i); }))
      return axis;
    if (!shape.empty() && length != 0 && leads_an_input(0)) return 0;
    return first_axis(shape, is_open);
  }

 private:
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

  const Program& program_;
  std::unordered_map<ValueId, std::vector<const Node*>> accesses_;  // By ref.
  Shape leading_sizes_;
};

}  // namespace

std::vector<StateAxes> find_state_axes(const Program& program, const Types& declared) {
  std::vector<StateAxes> all;
  if (std::ranges::none_of(declared, &Type::is<abstract::Ref>)) return all;
  AxisFinder finder(program);
  const std::set<ValueId> written = always_written(program.main);
  for (size_t i = 0; i < declared.size(); ++i) {
    const auto* type = declared[i].get_if<abstract::Ref>();
    if (!type) continue;
    const ValueId ref = program.main.parameters[i];
    const Shape& shape = type->contents.as<Tensor>().shape();
    const std::optional<int> length = finder.length_axis(ref, shape);
    const bool is_remade = written.contains(ref) && program.inputs[i].name != kRandomDraws;
    all.push_back({.rows = finder.row_axis(ref, shape, length),
                   .length = length,
                   .sums_up_history = !length && is_remade});
  }
  return all;
}

}  // namespace tenon::compiler
