#include "runtime/planning/schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "compiler/ops/refs.h"
#include "compiler/ops/table.h"
#include "compiler/passes/in_place.h"
#include "tenon/effects/ordering.h"

namespace tenon::runtime {
namespace {

using namespace compiler;

bool is_strided_view(const Node& node) {
  return node.is(kTranspose) || node.is(kSlice) || node.is(kBroadcast);
}
bool is_dense_view(const Node& node) { return node.is(kReshape) || node.is(kBind); }
bool reads_ref(const Node& node) { return node.is(kRefGet) || node.is(kRefFreeze); }
bool may_overwrite(const Node& node) {
  if (node.is(kRefKeep)) return node.attributes.integer("drops_end") != 0;
  return node.is(kRefWindow) || node.is(kRefSelect) || node.is(kCall) || !node.regions.empty();
}

// A group stays open, and gathers nodes, until something outside it needs one of its values or must
// follow one of its nodes. A node that reads a ref's memory has the effect of reading that ref: if
// it were put off past a write, the ref would have to be copied for it.
class Grouping {
 public:
  std::vector<Unit> run(const Block& block, const Lowered& lowered) {
    const Placement& placement = lowered.placement;
    for (const Node& node : block.nodes) {
      const auto found = placement.find(&node);
      const int backend = found == placement.end() ? -1 : found->second.backend;
      const bool alone = backend < 0 || !node.binds.empty() || writes_in_place(node);
      const Key key =
          alone ? Key{-1, -1, 0} : Key{backend, found->second.group, lowered.merging.part_of(node)};
      close_predecessors(node);
      for_each_use(node, [&](ValueId used) {
        const auto maker = makers_.find(used);
        if (maker != makers_.end() && keys_[maker->second] != key) close_group_of(maker->second);
      });
      note_origins(node);
      const size_t step = keys_.size();
      keys_.push_back(alone ? std::nullopt : std::optional(key));
      for (const ValueId result : node.results) makers_[result] = step;
      if (alone) {
        units_.push_back({{&node}, backend});
      } else {
        open_[key].push_back({step, &node});
      }
    }
    while (!open_.empty()) close(open_.begin()->first);
    return std::move(units_);
  }

 private:
  using Key = std::tuple<int, int32_t, int>;  // A backend, its group, and Merging's part.
  struct Member {
    size_t step;
    const Node* node;
  };

  // An append or an assignment leaves the elements that were there, unless they lie in pages.
  effects::EffectSet effects_on_memory(const Node& node) const {
    effects::EffectSet all;
    for (const effects::Effect& effect : effects_of(node)) {
      const bool is_listed = listed_.contains(static_cast<ValueId>(effect.variable()));
      if (effect.kind().mutates && (may_overwrite(node) || is_listed))
        all.insert(effects::write(effect.variable()));
    }
    for (const ValueId operand : node.operands) {
      if (origins_.contains(operand))
        all.insert(effects::read(static_cast<effects::Variable>(origins_.at(operand))));
    }
    return all;
  }

  void close_predecessors(const Node& node) {
    for (const size_t group : ordering_.awaited_groups(ordering_.add(effects_on_memory(node)))) {
      if (!settled_.insert(group).second) continue;
      for (const size_t step : ordering_.members(group)) close_group_of(step);
    }
  }

  void note_origins(const Node& node) {
    if (node.is(kRefPages)) listed_.insert(node.operands[0]);
    if (reads_ref(node) || node.is(kRefPages)) {
      for (const ValueId result : node.results) origins_[result] = node.operands[0];
    } else if (node.is(kRefAssign) || node.is(kRefNew)) {  // The ref may adopt the buffer.
      origins_[node.operands.back()] = node.is(kRefNew) ? node.results[0] : node.operands[0];
    } else if ((is_strided_view(node) || is_dense_view(node)) &&
               origins_.contains(node.operands[0])) {
      const ValueId ref = origins_.at(node.operands[0]);
      origins_[node.results[0]] = ref;
    }
  }

  void close_group_of(size_t step) {
    if (const std::optional<Key> key = keys_[step]) close(*key);
  }

  void close(Key key) {
    Unit& unit = units_.emplace_back(Unit{.backend = std::get<0>(key)});
    for (const Member& member : open_.at(key)) {
      unit.nodes.push_back(member.node);
      keys_[member.step].reset();
    }
    open_.erase(key);
  }

  std::vector<Unit> units_;
  std::map<Key, std::vector<Member>> open_;
  std::vector<std::optional<Key>> keys_;  // Of each node so far, while its group is open.
  std::unordered_map<ValueId, size_t> makers_;
  std::unordered_map<ValueId, ValueId> origins_;  // The ref in whose memory a value might lie.
  std::set<ValueId> listed_;                      // The refs that are read through their pages.
  effects::Ordering ordering_;
  std::set<size_t> settled_;  // Those of the ordering's groups that have no open node.
};

// Walks backwards, so that all readers of a value are known when its maker is reached.
class Lifetimes {
 public:
  Lifetimes(Schedule& schedule, const Lowered& lowered, const Backends& backends)
      : units_(schedule.units), usage_(schedule.usage), lowered_(lowered), backends_(backends) {}

  void run(const Block& block) {
    const int count = std::ssize(units_);
    for (int i = 0; i < count; ++i) survey(i);
    for (const ValueId result : block.results) use(result, {count, true, true});
    for (int i = count - 1; i >= 0; --i) {
      if (try_view(i)) continue;
      units_[i].backend < 0 ? use_on_host(i) : use_in_region(i);
    }
    for (int i = 0; i < count; ++i) try_adoption(i);
  }

 private:
  const Backend* memory_of(int unit) const { return backends_[units_[unit].backend]->memory(); }

  void survey(int unit) {
    for (const Node* node : units_[unit].nodes) {
      for (const ValueId result : node->results) makers_[result] = unit;
    }
    const Node& node = *units_[unit].nodes[0];
    if (reads_ref(node)) origins_[node.results[0]] = node.operands[0];
    if ((is_strided_view(node) || is_dense_view(node)) && origins_.contains(node.operands[0])) {
      const ValueId ref = origins_[node.operands[0]];
      origins_[node.results[0]] = ref;
    }
    if (!may_overwrite(node)) return;
    for (const effects::Effect& effect : effects_of(node)) {
      if (effect.kind().mutates)
        overwrites_[static_cast<ValueId>(effect.variable())].push_back(unit);
    }
  }

  bool is_overwritten(ValueId ref, int after, int until) {
    const std::vector<int>& units = overwrites_[ref];
    const auto next = std::ranges::upper_bound(units, after);
    return next != units.end() && *next <= until;
  }

  void use(ValueId id, const Usage& more) {
    Usage& usage = usage_[id];
    usage.last = std::max(usage.last, more.last);
    usage.escapes |= more.escapes;
    usage.dense |=
        more.dense || (usage.strided_in && more.strided_in && usage.strided_in != more.strided_in);
    if (more.strided_in) usage.strided_in = more.strided_in;
  }

  bool try_view(int index) {
    Unit& unit = units_[index];
    const Node& node = *unit.nodes[0];
    if (unit.nodes.size() > 1 || !(is_dense_view(node) || is_strided_view(node) || reads_ref(node)))
      return false;
    const ValueId operand = node.operands[0], result = node.results[0];
    const Usage usage = usage_[result];
    const int last = std::max(usage.last, index);
    if (is_dense_view(node)) {
      use(operand, {last, usage.escapes, true});
      return unit.shares = true;
    }
    const auto strides_suit = [&](const Backend* memory) {
      return !usage.dense && usage.strided_in.value_or(memory) == memory;
    };
    if (origins_.contains(result) && is_overwritten(origins_[result], index, last)) return false;
    if (reads_ref(node)) {
      if (usage.escapes && node.is(kRefGet)) return false;
      unit.needs_dense = !strides_suit(lowered_.state_memory);
      return unit.shares = true;
    }
    if (!strides_suit(memory_of(index))) return false;
    use(operand, {last, false, false, memory_of(index)});
    return unit.shares = true;
  }

  void use_on_host(int unit) {
    const Node& node = *units_[unit].nodes[0];
    const bool keeps = !node.regions.empty() || node.is(kCall) || node.is(kListInsert);
    for_each_use(node, [&](ValueId id) { use(id, {unit, keeps, true}); });
  }

  void use_in_region(int unit) {
    for (const Node* node : units_[unit].nodes) {
      const Assignment& assignment = lowered_.placement.at(node);
      for (size_t i = 0; i < node->operands.size(); ++i) {
        const auto maker = makers_.find(node->operands[i]);
        if (maker != makers_.end() && maker->second == unit) continue;
        use(node->operands[i], assignment.takes_strides(i)
                                   ? Usage{unit, false, false, memory_of(unit)}
                                   : Usage{unit, false, true});
      }
    }
  }

  // A ref may take over the buffer of a value that a region here has made, if nothing else keeps
  // the value and nobody reads it after the ref is next written in place.
  void try_adoption(int index) {
    const Node& node = *units_[index].nodes[0];
    if (!node.is(kRefAssign) && !node.is(kRefNew)) return;
    const ValueId value = node.operands.back(),
                  ref = node.is(kRefNew) ? node.results[0] : node.operands[0];
    if (!makers_.contains(value)) return;
    const int maker = makers_[value];
    if (units_[maker].backend < 0 || units_[maker].shares ||
        memory_of(maker) != lowered_.state_memory)
      return;
    Usage& usage = usage_[value];
    if (usage.escapes || is_overwritten(ref, index, usage.last)) return;
    units_[index].shares = usage.escapes = true;
  }

  std::vector<Unit>& units_;
  std::unordered_map<ValueId, Usage>& usage_;
  const Lowered& lowered_;
  const Backends& backends_;
  std::unordered_map<ValueId, int> makers_;
  std::unordered_map<ValueId, ValueId> origins_;  // The ref in whose memory a value might lie.
  std::unordered_map<ValueId, std::vector<int>>
      overwrites_;  // The units that write a ref in place.
};

}  // namespace

Schedule make_schedule(const Block& block, const Lowered& lowered, const Backends& backends) {
  Schedule schedule{Grouping().run(block, lowered)};
  Lifetimes(schedule, lowered, backends).run(block);
  return schedule;
}

}  // namespace tenon::runtime
