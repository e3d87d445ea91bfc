#include "runtime/planning/merge_axis.h"

#include <algorithm>

#include "compiler/ops/table.h"
#include "compiler/passes/independence.h"
#include "runtime/planning/decomposition.h"
#include "runtime/planning/paging.h"

namespace tenon::runtime {
namespace {

using namespace compiler;

constexpr int kNoMergeAxis = -1, kSeveralAxes = -2;

class Independence {
 public:
  Independence(const Program& program, const Environment& environment, const MergeAxis& axis)
      : program_(program), environment_(environment), axis_(axis) {
    for (const std::string& name : axis.ones) ones_[name] = 1;
  }

  bool holds(const Node& node) const {
    if (node.is(kRequire)) return true;
    if (!node.binds.empty() || node.op->effects || node.op->custom) return false;
    if (!node.regions.empty()) return holds_inside(node);
    if (node.op->form == Form::kHost) return false;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.name != "shape" && mentions_axis({attribute})) return false;
    }
    std::vector<int> given, made;
    for (const ValueId id : node.operands) given.push_back(position_in(id));
    for (const ValueId id : node.results) made.push_back(position_in(id));
    if (std::ranges::count(given, kSeveralAxes) || std::ranges::count(made, kSeveralAxes))
      return false;
    if (std::ranges::count(made, kNoMergeAxis) == std::ssize(made))
      return std::ranges::count(given, kNoMergeAxis) == std::ssize(given);
    if (std::ranges::count(made, kNoMergeAxis)) return false;

    std::vector<Shape> shapes;
    for (const ValueId id : node.operands) shapes.push_back(shape_of(id));
    if (const auto sources = source_axes(node, shapes, shape_of(node.results[0]), made[0]))
      return *sources == given;
    return node.op->decompose && !is_attention(node) && holds_decomposed(node, made[0]);
  }

 private:
  bool mentions_axis(const Attributes& attributes) const {
    return has_dim(attributes, [&](const Dim& size) { return axis_.is_in(size); });
  }

  int position_in(ValueId id) const { return axis_.position_in(program_.tensor(id).shape()); }

  Shape shape_of(ValueId id) const {
    Shape shape = program_.tensor(id).shape();
    for (Dim& size : shape) {
      if (!size.constant() && !ones_.empty()) size = size.substitute(ones_);
    }
    return shape;
  }

  bool holds_for_all(const Block& block) const {
    return block.binds.empty() &&
           std::ranges::all_of(block.nodes, [&](const Node& each) { return holds(each); });
  }

  // A predicate has no axis, so if its maker holds it is the same for all.
  bool holds_inside(const Node& node) const {
    return !mentions_axis(node.attributes) &&
           std::ranges::all_of(node.regions,
                               [&](const Block& each) { return holds_for_all(each); });
  }

  bool holds_decomposed(const Node& node, int axis) const {
    const Dim& length = program_.tensor(node.results[0]).shape()[axis];
    for (const ValueId id : node.operands) {
      const int position = position_in(id);
      if (position >= 0 && program_.tensor(id).shape()[position] != length) return false;
    }
    const Program parts = decomposition_of(program_, node, environment_);
    const MergeAxis inner{parts.tensor(parts.main.results[0]).shape()[axis].symbols()};
    const Independence inside(parts, environment_, inner);
    return std::ranges::all_of(parts.main.nodes, [&](const Node& n) { return inside.holds(n); });
  }

  const Program& program_;
  const Environment& environment_;
  const MergeAxis& axis_;
  std::map<std::string, Dim> ones_;
};

}  // namespace

bool MergeAxis::is_in(const Dim& size) const {
  if (size.constant()) return false;
  const std::vector<std::string> used = size.symbols();
  return std::ranges::find_first_of(used, symbols) != used.end();
}

int MergeAxis::position_in(const Shape& shape) const {
  int position = kNoMergeAxis;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (is_in(shape[axis])) position = position == kNoMergeAxis ? axis : kSeveralAxes;
  }
  return position;
}

bool is_independent_along(const MergeAxis& axis, const Node& node, const Program& program,
                          const Environment& environment) {
  return Independence(program, environment, axis).holds(node);
}

bool has_dim(const Attributes& attributes, const std::function<bool(const Dim&)>& test) {
  bool found = false;
  Attributes::for_each_dim(attributes, [&](const Dim& size) { found = found || test(size); });
  return found;
}

}  // namespace tenon::runtime
