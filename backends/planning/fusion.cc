#include "backends/planning/fusion.h"

#include <algorithm>
#include <map>
#include <set>

namespace tenon::planning {
namespace {

using Role = Fusible::Role;

// A root, and a way of indexing inside it. Way 0 is the position in the root's own result.
struct Reader {
  int root, way;
  friend auto operator<=>(const Reader&, const Reader&) = default;
};
using Readers = std::map<Reader, Reuse>;

bool is_pointwise(Role role) { return role != Role::kOpaque && role != Role::kProduct; }

// For each node, the last product from which a line of pointwise work leads to it alone; or -1.
std::vector<int> find_heads(const std::vector<Fusible>& nodes) {
  std::map<int, int> uses, head_of;  // By value.
  for (const Fusible& node : nodes) {
    for (const Fusible::Operand& operand : node.operands) ++uses[operand.value];
  }
  std::vector<int> heads;
  for (const Fusible& node : nodes) {
    int head = node.role == Role::kProduct ? static_cast<int>(heads.size()) : -1;
    for (const Fusible::Operand& operand : node.operands) {
      if (operand.keeps_position && head_of.contains(operand.value)) {
        head = std::max(head, head_of[operand.value]);
      }
    }
    heads.push_back(head);
    if (uses[node.result] == 1 && !node.is_output) head_of[node.result] = head;
  }
  return heads;
}

// Works from the last node back, so that each knows all that read it.
class Fuser {
 public:
  Fuser(const std::vector<Fusible>& nodes, const FusionRules& rules)
      : nodes_(nodes),
        rules_(rules),
        fusion_{.root = std::vector<int>(nodes.size()),
                .is_stored = std::vector<bool>(nodes.size()),
                .product = std::vector<int>(nodes.size(), -1)},
        steps_(nodes.size()),
        heads_(find_heads(nodes)) {}

  Fusion run() && {
    for (int index = static_cast<int>(nodes_.size()); index-- > 0;) place(index);
    return std::move(fusion_);
  }

 private:
  struct StepSoFar {
    int nodes = 0;
    std::set<int> operands;
  };

  void place(int index) {
    const Fusible& node = nodes_[index];
    Readers readers = std::move(readers_[node.result]);
    const bool is_wanted_elsewhere =
        node.is_output || (node.role != Role::kFree && readers.size() > 1);
    if (!can_inline(index, readers, is_wanted_elsewhere)) {
      readers = {{{.root = index, .way = 0}, Reuse::kOnce}};
    } else if (is_wanted_elsewhere) {
      readers = {*readers.begin()};
    }
    fusion_.root[index] = readers.begin()->first.root;
    fusion_.is_stored[index] = fusion_.is_root(index) || is_wanted_elsewhere;
    for (const auto& [reader, reuse] : readers) join(index, reader, reuse);
  }

  // A value that others want too joins the earliest of its readers, and so exists for the rest.
  bool can_inline(int index, const Readers& readers, bool is_wanted_elsewhere) const {
    const Fusible& node = nodes_[index];
    if (node.role == Role::kOpaque || node.result < 0 || readers.empty()) return false;
    const auto [first, reuse] = *readers.begin();
    if (is_wanted_elsewhere) {
      const bool is_read_otherwise =
          readers.size() > 1 && std::next(readers.begin())->first.root == first.root;
      if (!rules_.stores_several || !is_pointwise(node.role) || is_read_otherwise) return false;
    }
    if (node.role == Role::kFree) {
      return std::ranges::all_of(readers,
                                 [&](const auto& each) { return fits(index, each.first.root); });
    }
    if (!fits(index, first.root)) return false;
    const bool is_in_place = first.way == 0 && is_pointwise(nodes_[first.root].role);
    // A step has one product. Another is better off with an epilogue of its own.
    if (heads_[index] >= 0 && heads_[index] < heads_[first.root]) return false;
    if (node.role == Role::kProduct) return is_in_place && fusion_.product[first.root] < 0;
    if (!rules_.inlines_anywhere) return is_in_place;
    return reuse <= (node.role == Role::kCostly ? Reuse::kOnce : Reuse::kBroadcast);
  }

  bool fits(int index, int root) const {
    if (rules_.may_delay && !rules_.may_delay(index, root)) return false;
    if (nodes_[index].role == Role::kProduct) return true;  // It reads its operands by itself.
    const StepSoFar& step = steps_[root];
    const auto more = std::ranges::count_if(nodes_[index].operands, [&](const auto& operand) {
      return !step.operands.contains(operand.value);
    });
    return step.nodes < rules_.max_nodes && std::ssize(step.operands) + more <= rules_.max_operands;
  }

  void join(int index, Reader reader, Reuse reuse) {
    const Fusible& node = nodes_[index];
    StepSoFar& step = steps_[reader.root];
    ++step.nodes;
    if (!fusion_.is_stored[index]) step.operands.erase(node.result);
    if (node.role == Role::kProduct) fusion_.product[reader.root] = index;
    for (const Fusible::Operand& operand : node.operands) {
      if (node.role != Role::kProduct) step.operands.insert(operand.value);
      const int way = operand.keeps_position ? reader.way : ++last_way_;
      Reuse& known = readers_[operand.value][{.root = reader.root, .way = way}];
      known = std::max({known, reuse, operand.reuse});
    }
  }

  const std::vector<Fusible>& nodes_;
  const FusionRules& rules_;
  Fusion fusion_;
  std::map<int, Readers> readers_;  // By value.
  std::vector<StepSoFar> steps_;    // By root.
  const std::vector<int> heads_;
  int last_way_ = 0;
};

}  // namespace

std::vector<std::vector<int>> Fusion::groups() const {
  std::vector<std::vector<int>> groups(root.size());
  for (int node = 0; node < std::ssize(root); ++node) groups[root[node]].push_back(node);
  return groups;
}

Fusion fuse(const std::vector<Fusible>& nodes, const FusionRules& rules) {
  return Fuser(nodes, rules).run();
}

}  // namespace tenon::planning
