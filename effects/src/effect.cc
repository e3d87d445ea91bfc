#include "tenon/effects/effect.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

namespace tenon::effects {
namespace {

// The lowest name there is, so an effect of this kind sorts first among those on its target.
constexpr EffectKind kLowestKind{.name = ""};

size_t combine(size_t seed, size_t value) {
  return seed ^ (value + 0x9e3779b97f4a7c15 + (seed << 6) + (seed >> 2));
}

template <typename Target>
std::span<const Effect> effects_on(const EffectSet& effects, Target target) {
  const Effect lowest(kLowestKind, target);
  const auto first = std::lower_bound(effects.begin(), effects.end(), lowest);
  auto last = first;
  while (last != effects.end() && last->same_target(lowest)) ++last;
  return {first, last};
}

EffectSet to_set(std::span<const Effect> effects) {
  return EffectSet(std::vector<Effect>(effects.begin(), effects.end()));
}

size_t input_below(const Effect& effect, size_t input_count) {
  if (effect.input() < input_count) return effect.input();
  throw Error("effect " + to_string(effect) + " names an input that does not exist: there are " +
              std::to_string(input_count));
}

}  // namespace

size_t Effect::input() const {
  if (on_variable_) throw Error("effect " + to_string(*this) + " is on a variable, not an input");
  return target_;
}

Variable Effect::variable() const {
  if (!on_variable_) throw Error("effect " + to_string(*this) + " is on an input, not a variable");
  return Variable{target_};
}

size_t Effect::hash() const {
  return combine(std::hash<std::string_view>()(kind_->name), 2 * target_ + on_variable_);
}

std::strong_ordering Effect::operator<=>(const Effect& other) const {
  if (on_variable_ != other.on_variable_) return on_variable_ <=> other.on_variable_;
  if (target_ != other.target_) return target_ <=> other.target_;
  return kind_->name <=> other.kind_->name;
}

bool commute(const Effect& a, const Effect& b) {
  return !a.same_target(b) || (a.is(b.kind()) && a.kind().commutes);
}

EffectSet::EffectSet(std::vector<Effect> effects) : effects_(std::move(effects)) {
  std::sort(effects_.begin(), effects_.end());
  effects_.erase(std::unique(effects_.begin(), effects_.end()), effects_.end());
}

bool EffectSet::contains(const Effect& effect) const {
  return std::binary_search(begin(), end(), effect);
}

void EffectSet::insert(const Effect& effect) {
  const auto place = std::lower_bound(begin(), end(), effect);
  if (place == end() || *place != effect) effects_.insert(place, effect);
}

EffectSet& EffectSet::operator|=(const EffectSet& other) {
  if (this == &other) return *this;
  for (const Effect& effect : other) insert(effect);
  return *this;
}

EffectSet EffectSet::on(size_t input) const { return to_set(effects_on(*this, input)); }

EffectSet EffectSet::on(Variable variable) const { return to_set(effects_on(*this, variable)); }

std::vector<EffectSet> EffectSet::by_input(size_t input_count) const {
  std::vector<EffectSet> inputs(input_count);
  for (const Effect& effect : effects_) {
    if (effect.on_input()) inputs[input_below(effect, input_count)].insert(effect);
  }
  return inputs;
}

bool EffectSet::mutates() const {
  return std::any_of(begin(), end(), [](const Effect& effect) { return effect.kind().mutates; });
}

size_t EffectSet::hash() const {
  size_t seed = size();
  for (const Effect& effect : effects_) seed = combine(seed, effect.hash());
  return seed;
}

bool commute(const EffectSet& a, const EffectSet& b) {
  for (const Effect& ours : a) {
    const auto rivals =
        ours.on_input() ? effects_on(b, ours.input()) : effects_on(b, ours.variable());
    for (const Effect& theirs : rivals) {
      if (!commute(ours, theirs)) return false;
    }
  }
  return true;
}

EffectSet to_variables(const EffectSet& callee, std::span<const Variable> arguments) {
  std::vector<Effect> renamed;
  for (const Effect& effect : callee) {
    renamed.push_back(
        effect.on_variable()
            ? effect
            : Effect(effect.kind(), arguments[input_below(effect, arguments.size())]));
  }
  return EffectSet(std::move(renamed));
}

EffectSet to_inputs(const EffectSet& body, std::span<const Variable> parameters) {
  std::vector<Effect> kept;
  std::copy_if(body.begin(), body.end(), std::back_inserter(kept), std::mem_fn(&Effect::on_input));
  for (size_t input = 0; input < parameters.size(); ++input) {
    for (const Effect& effect : effects_on(body, parameters[input])) {
      kept.emplace_back(effect.kind(), input);
    }
  }
  return EffectSet(std::move(kept));
}

void check_no_aliasing(const EffectSet& callee, std::span<const Variable> arguments) {
  const auto variable_of = [&](const Effect& effect) {
    return effect.on_input() ? arguments[input_below(effect, arguments.size())] : effect.variable();
  };
  std::unordered_map<Variable, Effect> mutations;
  for (const Effect& effect : callee) {
    if (effect.kind().mutates) mutations.emplace(variable_of(effect), effect);
  }
  for (const Effect& effect : callee) {
    const auto mutation = mutations.find(variable_of(effect));
    if (mutation == mutations.end() || mutation->second.same_target(effect)) continue;
    throw Error("one ref reaches a function twice, as " + to_string(mutation->second) + " and as " +
                to_string(effect) + "; a ref that the function changes must be passed only once");
  }
}

void check_control_flow(const EffectSet& body, std::string_view construct) {
  for (const Effect& effect : body) {
    if (effect.kind().allowed_in_control_flow) continue;
    throw Error("effect " + to_string(effect) + " is not allowed inside " + std::string(construct) +
                "; move the step that has it out of the body");
  }
}

}  // namespace tenon::effects
