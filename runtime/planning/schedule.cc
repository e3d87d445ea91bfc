#include "runtime/planning/schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "compiler/ops/refs.h"
#include "compiler/ops/table.h"
#include "compiler/passes/in_place.h"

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

// A group stays open, and gathers nodes, until something outside it needs one of its values.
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
      // Otherwise a read of a ref could be put off past a write, which would cost a copy of it.
      if (may_overwrite(node) || changes_listed_pages(node)) close_all();
      if (node.is(kRefPages)) listed_.insert(node.operands[0]);
      for (const ValueId operand : node.operands) {
        const auto maker = pending_.find(operand);
        if (maker != pending_.end() && maker->second != key) close(maker->second);
      }
      if (alone) {
        units_.push_back({{&node}, backend});
        continue;
      }
      open_[key].push_back(&node);
      for (const ValueId result : node.results) pending_[result] = key;
    }
    close_all();
    return std::move(units_);
  }

 private:
  using Key = std::tuple<int, int32_t, int>;  // A backend, its group, and Merging's part.

  bool changes_listed_pages(const Node& node) const {
    return writes_in_place(node) && !node.operands.empty() && listed_.contains(node.operands[0]);
  }

  void close(Key key) {
    units_.push_back({std::move(open_.extract(key).mapped()), std::get<0>(key)});
    for (const Node* node : units_.back().nodes) {
      for (const ValueId result : node->results) pending_.erase(result);
    }
  }

  void close_all() {
    while (!open_.empty()) close(open_.begin()->first);
    listed_.clear();
  }

  std::vector<Unit> units_;
  std::map<Key, std::vector<const Node*>> open_;
  std::unordered_map<ValueId, Key> pending_;
  std::set<ValueId> listed_;  // The refs whose pages an open group may still read.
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
