// The order that a schedule must keep, given each step's effects.
//
//   Ordering ordering;
//   ordering.add({write(x)});    // Step 0.
//   ordering.add({read(x)});     // Step 1.
//   ordering.add({read(x)});     // Step 2.
//   ordering.add({write(x)});    // Step 3.
//   ordering.predecessors(3);    // {1, 2}
#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "tenon/effects/effect.h"

namespace tenon::effects {

// Reads commute with reads and accumulations with accumulations; all else on one target keeps
// program order. Time and space are linear in the number of effects.
class Ordering {
 public:
  Ordering() = default;
  explicit Ordering(std::span<const EffectSet> steps);

  // Appends a step, and returns its number, counted from zero.
  size_t add(const EffectSet& effects);
  size_t size() const { return awaited_.size(); }

  // The earlier steps that `step` must directly follow, ascending. It follows theirs through them.
  std::vector<size_t> predecessors(size_t step) const;

  // The same, shared. A group is a run of steps that commute on one target, and a step follows
  // every member of the groups that it awaits. When n accumulations follow n reads, `predecessors`
  // lists n² pairs in all, whereas each accumulation awaits the one group of reads.
  std::span<const size_t> awaited_groups(size_t step) const;
  std::span<const size_t> members(size_t group) const;
  size_t group_count() const { return groups_.size(); }

  // Whether `schedule` lists every step once, in an order that gives the program's result.
  bool allows(std::span<const size_t> schedule) const;

 private:
  // The last two groups on one target.
  struct History {
    const EffectKind* commuting_kind = nullptr;  // Null if no further step may join `current`.
    std::optional<size_t> current;
    std::optional<size_t> previous;
  };

  std::unordered_map<Effect, History> histories_;  // Keyed by a write to the target.
  std::vector<std::vector<size_t>> groups_;
  std::vector<std::vector<size_t>> awaited_;
};

}  // namespace tenon::effects
