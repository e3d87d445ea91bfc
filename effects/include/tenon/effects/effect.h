// Who reads and writes what.
//
// A function's type names its effects by input: `{Read<0>, Write<1>}`. Inside a body, each step
// names them by variable: `{Write<%7>}`. `to_variables` and `to_inputs` carry them across a call.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/effects/error.h"

namespace tenon::effects {

// What an effect does. To add a kind, define one of these as a constant. Kinds are told apart by
// name, so they stay equal across shared libraries.
struct EffectKind {
  std::string_view name;
  // Whether the target is different afterwards.
  bool mutates = true;
  // Whether two effects of this kind on one target may change places. Different kinds never may.
  bool commutes = false;
  // Whether the effect may occur in a branch or a loop body.
  bool allowed_in_control_flow = false;
};

inline constexpr EffectKind kRead{
    .name = "Read", .mutates = false, .commutes = true, .allowed_in_control_flow = true};
inline constexpr EffectKind kWrite{
    .name = "Write", .mutates = true, .commutes = false, .allowed_in_control_flow = true};
inline constexpr EffectKind kAccum{
    .name = "Accum", .mutates = true, .commutes = true, .allowed_in_control_flow = true};

// The identity of a mutable value, numbered as the user likes: `Variable{7}`.
enum class Variable : uint64_t {};

// One kind of access to one target, which is an input's index or a variable.
class Effect {
 public:
  // `kind` must outlive the effect.
  constexpr Effect(const EffectKind& kind, size_t input) : kind_(&kind), target_(input) {}
  constexpr Effect(const EffectKind& kind, Variable variable)
      : kind_(&kind), target_(static_cast<uint64_t>(variable)), on_variable_(true) {}
  Effect(const EffectKind&&, size_t) = delete;
  Effect(const EffectKind&&, Variable) = delete;

  const EffectKind& kind() const { return *kind_; }
  bool is(const EffectKind& kind) const { return kind_->name == kind.name; }

  bool on_input() const { return !on_variable_; }
  bool on_variable() const { return on_variable_; }
  // Each throws if the target is of the other sort.
  size_t input() const;
  Variable variable() const;

  bool same_target(const Effect& other) const {
    return on_variable_ == other.on_variable_ && target_ == other.target_;
  }
  size_t hash() const;

  // Ordered by target, inputs first, and then by kind.
  std::strong_ordering operator<=>(const Effect& other) const;
  bool operator==(const Effect& other) const { return same_target(other) && is(other.kind()); }

 private:
  const EffectKind* kind_;
  uint64_t target_;
  bool on_variable_ = false;
};

constexpr Effect read(size_t input) { return {kRead, input}; }
constexpr Effect write(size_t input) { return {kWrite, input}; }
constexpr Effect accum(size_t input) { return {kAccum, input}; }
constexpr Effect read(Variable variable) { return {kRead, variable}; }
constexpr Effect write(Variable variable) { return {kWrite, variable}; }
constexpr Effect accum(Variable variable) { return {kAccum, variable}; }

// Whether the two may run in either order.
bool commute(const Effect& a, const Effect& b);

// A set of effects, which iterates in `Effect`'s order. A pure function's set is empty.
class EffectSet {
 public:
  EffectSet() = default;
  EffectSet(std::initializer_list<Effect> effects) : EffectSet(std::vector<Effect>(effects)) {}
  // To unite many sets, gather their effects and call this once.
  explicit EffectSet(std::vector<Effect> effects);

  auto begin() const { return effects_.begin(); }
  auto end() const { return effects_.end(); }
  size_t size() const { return effects_.size(); }
  bool empty() const { return effects_.empty(); }
  bool contains(const Effect& effect) const;

  void insert(const Effect& effect);
  EffectSet& operator|=(const EffectSet& other);
  friend EffectSet operator|(EffectSet a, const EffectSet& b) { return a |= b; }

  // The effects on one target.
  EffectSet on(size_t input) const;
  EffectSet on(Variable variable) const;
  // The effects on each of a function's inputs. Throws if one lies past `input_count`.
  std::vector<EffectSet> by_input(size_t input_count) const;

  // Whether any effect changes its target; `effects.on(1).mutates()` asks it of one input.
  bool mutates() const;

  size_t hash() const;
  bool operator==(const EffectSet& other) const = default;

 private:
  std::vector<Effect> effects_;
};

// Whether every effect of `a` commutes with every effect of `b`.
bool commute(const EffectSet& a, const EffectSet& b);

// A callee's effects as its caller sees them: input `i` becomes `arguments[i]`. Effects on
// variables, which the callee captured, stay as they are. Throws if an argument is missing.
EffectSet to_variables(const EffectSet& callee, std::span<const Variable> arguments);

// A body's effects as its function's type lists them: `parameters[i]` becomes input `i`. Effects on
// other variables are local to the body, and are dropped.
EffectSet to_inputs(const EffectSet& body, std::span<const Variable> parameters);

// Throws if a variable that the callee changes reaches it twice, as two arguments or as an argument
// and a capture. The callee was ordered on the belief that they are distinct.
void check_no_aliasing(const EffectSet& callee, std::span<const Variable> arguments);

// Throws if an effect's kind is not allowed in control flow. `construct`, such as "while", is for
// the message.
void check_control_flow(const EffectSet& body, std::string_view construct);

enum class Colour { kOff, kOn };

// `Write<1>` on an input, `Write<%7>` on a variable, and `{Read<0>, Write<1>}` for a set.
std::string to_string(const Effect& effect, Colour colour = Colour::kOff);
std::string to_string(const EffectSet& effects, Colour colour = Colour::kOff);

// On for a standard stream that leads to a terminal, unless NO_COLOR is set or TERM is "dumb".
Colour colour_for(const std::ostream& stream);

// These print with `colour_for(stream)`.
std::ostream& operator<<(std::ostream& stream, const Effect& effect);
std::ostream& operator<<(std::ostream& stream, const EffectSet& effects);

}  // namespace tenon::effects

template <>
struct std::hash<tenon::effects::Effect> {
  size_t operator()(const tenon::effects::Effect& effect) const { return effect.hash(); }
};

template <>
struct std::hash<tenon::effects::EffectSet> {
  size_t operator()(const tenon::effects::EffectSet& effects) const { return effects.hash(); }
};
