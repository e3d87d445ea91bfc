#include "tenon/effects/ordering.h"

#include <algorithm>

namespace tenon::effects {
namespace {

Effect write_to_target(const Effect& effect) {
  return effect.on_input() ? write(effect.input()) : write(effect.variable());
}

std::span<const size_t> row(const std::vector<std::vector<size_t>>& table, size_t index,
                            const std::string& noun) {
  if (index < table.size()) return table[index];
  throw Error("there is no " + noun + " " + std::to_string(index) + ": the ordering has " +
              std::to_string(table.size()));
}

}  // namespace

Ordering::Ordering(std::span<const EffectSet> steps) {
  for (const EffectSet& effects : steps) add(effects);
}

size_t Ordering::add(const EffectSet& effects) {
  const size_t step = size();
  std::vector<size_t>& awaited = awaited_.emplace_back();
  for (auto next = effects.begin(); next != effects.end();) {
    const Effect& effect = *next++;
    // A step with two kinds of effect on one target commutes with no other step on it.
    bool commutes = effect.kind().commutes;
    for (; next != effects.end() && next->same_target(effect); ++next) commutes = false;

    History& history = histories_[write_to_target(effect)];
    if (!commutes || !history.commuting_kind || !effect.is(*history.commuting_kind)) {
      history = {.commuting_kind = commutes ? &effect.kind() : nullptr,
                 .current = groups_.size(),
                 .previous = history.current};
      groups_.emplace_back();
    }
    groups_[*history.current].push_back(step);
    if (history.previous) awaited.push_back(*history.previous);
  }
  return step;
}

std::vector<size_t> Ordering::predecessors(size_t step) const {
  std::vector<size_t> steps;
  for (size_t group : awaited_groups(step)) {
    steps.insert(steps.end(), groups_[group].begin(), groups_[group].end());
  }
  std::sort(steps.begin(), steps.end());
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  return steps;
}

std::span<const size_t> Ordering::awaited_groups(size_t step) const {
  return row(awaited_, step, "step");
}

std::span<const size_t> Ordering::members(size_t group) const {
  return row(groups_, group, "group");
}

bool Ordering::allows(std::span<const size_t> schedule) const {
  if (schedule.size() != size()) return false;
  const size_t unscheduled = size();
  std::vector<size_t> time_of(size(), unscheduled);
  for (size_t time = 0; time < schedule.size(); ++time) {
    if (schedule[time] >= size() || time_of[schedule[time]] != unscheduled) return false;
    time_of[schedule[time]] = time;
  }
  std::vector<size_t> end_of(group_count(), 0);
  for (size_t group = 0; group < group_count(); ++group) {
    for (size_t step : groups_[group]) end_of[group] = std::max(end_of[group], time_of[step]);
  }
  for (size_t step = 0; step < size(); ++step) {
    for (size_t group : awaited_[step]) {
      if (end_of[group] > time_of[step]) return false;
    }
  }
  return true;
}

}  // namespace tenon::effects
