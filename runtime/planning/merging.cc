#include "runtime/planning/merging.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ops/pages.h"
#include "compiler/ops/rules.h"
#include "runtime/planning/paging.h"

namespace tenon::runtime {
namespace {

using namespace compiler;

// In a decoder, the axis of the tokens that one run adds.
std::optional<MergeAxis> token_axis(const Program& program) {
  const auto of_inputs = [&](const Dim& size) {
    std::vector<std::string> names = size.symbols();
    std::erase_if(names, [&](auto& name) { return !std::ranges::count(program.main.binds, name); });
    return names;
  };
  std::unordered_set<ValueId> from_state;
  std::optional<MergeAxis> by_queries, by_appends;
  for_each_node(program.main, [&](const Node& node) {
    if (node.is(kRefGet) || node.is(kGatherPages)) from_state.insert(node.results[0]);
    if (node.is(kSlice) && from_state.contains(node.operands[0]))
      from_state.insert(node.results[0]);
    const auto note = [&](std::optional<MergeAxis>& found, ValueId id, int64_t axis) {
      const Shape& shape = program.tensor(id).shape();
      if (found || axis == 0 || of_inputs(shape[axis]).empty()) return;
      found = {.symbols = of_inputs(shape[axis]), .ones = of_inputs(shape[0])};
    };
    if (is_attention(node) && from_state.contains(node.operands[1]))
      note(by_queries, node.operands[0], 2);
    if (node.is(kRefAppend)) note(by_appends, node.operands[1], node.attributes.integer("axis"));
  });
  return by_queries ? by_queries : by_appends;
}

// That of the state's rows, or else the one that leads an input.
std::optional<MergeAxis> batch_axis(const Program& program, const std::vector<StateAxes>& state) {
  std::optional<MergeAxis> leading;
  auto axes = state.begin();
  for (const ValueId id : program.main.parameters) {
    if (const auto* ref = program.type(id).get_if<abstract::Ref>()) {
      const std::optional<int> rows = axes++->rows;
      const Dim size = rows ? ref->contents.as<Tensor>().shape()[*rows] : Dim::unknown();
      if (!size.is_unknown() && !size.constant()) return MergeAxis{size.symbols()};
    }
    const auto* input = program.type(id).get_if<Tensor>();
    if (!leading && input && input->rank() > 0 && !input->shape()[0].constant())
      leading = MergeAxis{input->shape()[0].symbols()};
  }
  return leading;
}

}  // namespace

class Merging::Analysis {
 public:
  Analysis(Merging& merging, const Program& program, const Environment& environment, bool cuts)
      : merging_(merging), program_(program), environment_(environment), cuts_(cuts) {}

  void visit(const Block& block) {
    bool merges_weights = false;
    for (const Node& node : block.nodes) {
      for (const Block& region : node.regions) visit(region);
      if (node.op->form == Form::kHost) continue;
      Facts& facts = merging_.facts_[&node];
      for (size_t i = 0; i < merging_.axes_.size(); ++i) {
        if (is_independent_along(merging_.axes_[i], node, program_, environment_))
          facts.independent_along |= 1U << i;
      }
      if (is_common(node)) {
        common_.insert(node.results.begin(), node.results.end());
        continue;
      }
      facts.has_weights = has_weights(node);
      if (cuts_) facts.part = part_for(node, facts);
      merges_weights |= facts.has_weights && facts.part > 0;
      for (const ValueId id : node.results) makers_[id] = &node;
    }
    if (merges_weights) return place_common_nodes(block);
    for (const Node& node : block.nodes) {
      if (node.op->form != Form::kHost) merging_.facts_[&node].part = 0;
    }
  }

 private:
  bool is_common(ValueId id) const { return program_.values[id].constant || common_.contains(id); }

  // Whether it gives the same to all sessions that may merge, as a transpose of weights does. Those
  // of a decoder differ in their sizes, and other sessions only in their batch.
  bool is_common(const Node& node) const {
    const auto may_differ = [&](const Dim& size) {
      return merging_.has_tokens_ ? !size.constant() : merging_.axes_[0].is_in(size);
    };
    return std::ranges::all_of(node.operands, [&](ValueId id) { return is_common(id); }) &&
           !has_dim(node.attributes, may_differ);
  }

  bool has_weights(const Node& node) const {
    const auto is_matrix = [&](ValueId id) {
      const Shape& shape = program_.tensor(id).shape();
      return is_common(id) && shape.size() > 1 && element_count(shape) != 1;
    };
    return node.op->form == Form::kGeneral && !is_attention(node) &&
           std::ranges::any_of(node.operands, is_matrix);
  }

  // Whether sessions of a decoder agree on all else that the node takes, whatever their lengths.
  bool suits_all_sessions(const Node& node, const MergeAxis& axis) const {
    const auto differs = [&](const Dim& size) {
      if (!merging_.has_tokens_ || size.constant() || proves_less_equal(size, 1)) return false;
      return std::ranges::any_of(size.symbols(), [&](const std::string& name) {
        return !std::ranges::count(axis.symbols, name) && !std::ranges::count(axis.ones, name);
      });
    };
    const auto suits = [&](ValueId id) {
      const Shape& shape = program_.tensor(id).shape();
      return is_common(id) ||
             (axis.position_in(shape) >= 0 && std::ranges::none_of(shape, differs));
    };
    return !is_attention(node) && std::ranges::all_of(node.operands, suits) &&
           std::ranges::all_of(node.results, suits);
  }

  // 0 for a session's own, and else 1 more than the axis. A node without weights stays with the
  // latest of its operands, whose step may fuse it.
  int part_for(const Node& node, const Facts& facts) const {
    const auto can_join = [&](int part) {
      return (facts.independent_along >> (part - 1) & 1) &&
             suits_all_sessions(node, merging_.axes_[part - 1]);
    };
    const Node* latest = nullptr;
    for (const ValueId id : node.operands) {
      if (makers_.contains(id)) latest = std::max(latest, makers_.at(id), std::less<>());
    }
    if (latest && !facts.has_weights) {
      const int part = merging_.facts_.at(latest).part;
      return part > 0 && can_join(part) ? part : 0;
    }
    for (int part = 1; part <= std::ssize(merging_.axes_); ++part) {
      if (can_join(part)) return part;
    }
    return 0;
  }

  // Each goes with its first user, which may pack it as weights.
  void place_common_nodes(const Block& block) {
    std::unordered_map<ValueId, int> wanted_in;
    for (size_t i = block.nodes.size(); i-- > 0;) {
      const Node& node = block.nodes[i];
      if (node.op->form == Form::kHost) continue;
      int& part = merging_.facts_[&node].part;
      if (!node.results.empty() && is_common(node.results[0])) part = wanted_in[node.results[0]];
      for (const ValueId id : node.operands) wanted_in[id] = part;
    }
  }

  Merging& merging_;
  const Program& program_;
  const Environment& environment_;
  const bool cuts_;
  std::unordered_set<ValueId> common_;
  std::unordered_map<ValueId, const Node*> makers_;  // Of the values that are not common.
};

// A model without state is one region where it can be, and is not cut for the sake of a batch.
Merging::Merging(const Program& program, const Environment& environment,
                 const std::vector<StateAxes>& state) {
  const std::optional<MergeAxis> tokens = token_axis(program);
  has_tokens_ = tokens.has_value();
  for (const auto& axis : {tokens, batch_axis(program, state)}) {
    if (axis) axes_.push_back(*axis);
  }
  if (!axes_.empty()) Analysis(*this, program, environment, !state.empty()).visit(program.main);
}

std::vector<MergeAxis> Merging::axes_of(std::span<const Node* const> nodes) const {
  uint32_t shared = ~0U;
  bool has_weights = false;
  for (const Node* node : nodes) {
    const auto found = facts_.find(node);
    if (found == facts_.end()) return {};
    shared &= found->second.independent_along;
    has_weights |= found->second.has_weights;
  }
  std::vector<MergeAxis> axes;
  for (size_t i = 0; has_weights && i < axes_.size(); ++i) {
    if (shared >> i & 1) axes.push_back(axes_[i]);
  }
  return axes;
}

int Merging::part_of(const Node& node) const {
  const auto found = facts_.find(&node);
  return found == facts_.end() ? 0 : found->second.part;
}

}  // namespace tenon::runtime
