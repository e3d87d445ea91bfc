#include "compiler/passes/update_chains.h"

#include <algorithm>

#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

// A shorter window, such as a convolution's, is copied faster than it is slid.
constexpr int64_t kShortestWindow = 16;

// The one axis on which `differs` holds.
std::optional<int64_t> only_axis(size_t rank, const std::function<bool(size_t)>& differs) {
  std::optional<int64_t> found;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!differs(axis)) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

class ChainFinder {
 public:
  // Values that equal what a ref holds now, and that ref.
  using Current = std::unordered_map<ValueId, ValueId>;

  ChainFinder(const Program& program, RefOwner owner) : program_(program), owner_(owner) {}

  void visit(const Block& block, Current current) {
    std::unordered_map<ValueId, const Node*> makers;
    std::unordered_map<ValueId, const Node*> last_access;  // By ref.
    for (const Node& node : block.nodes) {
      if (node.is(kRefAssign)) follow(node, makers, current, last_access[node.operands[0]]);
      for (const Block& region : node.regions) visit(region, node.is(kCond) ? current : Current());
      for (const effects::Effect& effect : effects_of(node)) {
        const auto ref = static_cast<ValueId>(effect.variable());
        last_access[ref] = &node;
        if (effect.kind().mutates)
          std::erase_if(current, [&](const auto& entry) { return entry.second == ref; });
      }
      if (node.is(kRefGet)) current[node.results[0]] = node.operands[0];
      if (node.results.size() == 1) makers[node.results[0]] = &node;
    }
  }

  UpdateChains found;

 private:
  using Chain = std::vector<std::pair<const Node*, UpdateLink>>;

  const Shape& shape_of(ValueId id) const { return program_.tensor(id).shape(); }

  bool is_session_state(ValueId ref) const {
    return owner_ == RefOwner::kSession && std::ranges::count(program_.main.parameters, ref) > 0;
  }

  // The axis along which a node changes its first operand, if a ref can do the same in place.
  std::optional<int64_t> changed_axis(const Node& node, ValueId ref) const {
    if (node.operands.empty() || node.op->form == Form::kHost) return std::nullopt;
    const Attributes& attributes = node.attributes;
    const Shape &before = shape_of(node.operands[0]), &after = shape_of(node.results[0]);
    const auto resized = [&] {
      return only_axis(before.size(), [&](size_t axis) { return before[axis] != after[axis]; });
    };
    if (node.is(kTranspose) || node.is(kConvert)) return 0;
    if (node.is(kConcat)) return attributes.integer("axis");
    if (node.is(kScatter)) {
      const std::string& combine = attributes.text("combine");
      if (combine == "replace" || combine == "add") return attributes.integer("axis");
    }
    if (node.is(kPad)) {
      const Shape none(before.size());
      if (attributes.dims("low") == none && attributes.dims("interior") == none) return resized();
    }
    if (!is_session_state(ref)) return std::nullopt;
    if (node.is(kSlice) && attributes.dims("steps") == Shape(before.size(), 1)) return resized();
    if (node.is(kGather) && node.operands.size() == 2 && shape_of(node.operands[1]).size() == 1)
      return attributes.integer("axis");
    return std::nullopt;
  }

  // The links run where they stand, so nothing may use the ref from the first to the assignment.
  void follow(const Node& assignment, const std::unordered_map<ValueId, const Node*>& makers,
              const Current& current, const Node* last_access) {
    const ValueId ref = assignment.operands[0];
    const auto is_contents = [&](ValueId id) {
      return current.contains(id) && current.at(id) == ref;
    };
    Chain chain;
    for (ValueId value = assignment.operands[1]; !is_contents(value);) {
      if (!makers.contains(value)) return;
      const Node* const node = makers.at(value);
      const std::optional<int64_t> axis = changed_axis(*node, ref);
      if (!axis || (last_access && node < last_access) || found.links.contains(node)) return;
      chain.push_back({node, {.ref = ref, .axis = *axis}});
      value = node->operands[0];
    }
    std::ranges::reverse(chain);
    if (!has_only_harmless_conversions(chain)) return;

    const Shape& held = program_.type(ref).as<abstract::Ref>().contents.as<Tensor>().shape();
    Integers permutation = range(std::ssize(held));
    std::set<std::pair<ValueId, int64_t>> windows;
    for (auto& [node, link] : chain) {
      link.permutation = permutation;
      if (node->is(kConvert)) continue;
      if (node->is(kTranspose)) {
        std::ranges::transform(node->attributes.integers("permutation"), permutation.begin(),
                               [&before = link.permutation](int64_t axis) { return before[axis]; });
        continue;
      }
      const int64_t axis = permutation[link.axis];
      const Dim& length = shape_of(node->results[0])[link.axis];
      if (node->is(kScatter) || held[axis].is_unknown()) continue;
      if (node->is(kGather) && (length == held[axis] || chain_has_one_gather(chain))) continue;
      const bool slides = is_session_state(ref) && !node->is(kGather) &&
                          held[axis].constant().value_or(0) >= kShortestWindow &&
                          (!node->is(kSlice) || node->attributes.dims("starts")[link.axis] != 0);
      if (!slides) return;
      windows.emplace(ref, axis);
    }
    if (!std::ranges::is_sorted(permutation)) return;
    const bool ends_in_slice = !chain.empty() && chain.back().first->is(kSlice);
    if (ends_in_slice) chain.back().second.waits = true;
    found.links.insert(chain.begin(), chain.end());
    found.assignments[&assignment] = ends_in_slice ? chain.back().first : nullptr;
    found.windows.merge(windows);
  }

  // A float16 model may keep float32 inputs and outputs, and convert its cache on the way in and
  // out. All that it puts there is then exact in both, and each read rounds as before.
  bool has_only_harmless_conversions(const Chain& chain) const {
    const auto count = [&](const Operation& op) {
      return std::ranges::count_if(chain, [&](const auto& each) { return each.first->is(op); });
    };
    if (count(kConvert) == 0) return true;
    const Node &first = *chain.front().first, &last = *chain.back().first;
    if (count(kConvert) != 2 || count(kScatter) > 0 || !first.is(kConvert) || !last.is(kConvert))
      return false;
    const DType narrow = first.attributes.dtype();
    return last.attributes.dtype() == abstract::float32 && is_floating(narrow) &&
           narrow.bits == 16 && chain.size() > 2;
  }

  // Its count of rows is then the assigned value's, which is required to be the ref's.
  static bool chain_has_one_gather(const Chain& chain) {
    return std::ranges::count_if(chain, [](const auto& each) { return each.first->is(kGather); }) ==
           1;
  }

  const Program& program_;
  const RefOwner owner_;
};

}  // namespace

bool keeps_end(const Program& program, const Node& slice, int64_t axis) {
  const Attributes& attributes = slice.attributes;
  return proves_equal(attributes.dims("starts")[axis] + attributes.dims("shape")[axis],
                      program.tensor(slice.operands[0]).shape()[axis]);
}

UpdateChains find_update_chains(const Program& program, RefOwner owner) {
  ChainFinder finder(program, owner);
  finder.visit(program.main, {});
  for (const Function& function : program.functions) finder.visit(function.body, {});
  return std::move(finder.found);
}

}  // namespace tenon::compiler
