// All that the compiler knows of one operation. The definitions are in compiler/ops.
#pragma once

#include <concepts>
#include <span>

#include "compiler/ir/builder.h"
#include "tenon/effects/effect.h"
#include "tenon/plugins/vocabulary.h"

namespace tenon::compiler {

// An operation about to be applied: what its rules see.
struct Application {
  Builder& builder;
  const Operation& op;
  const Values& operands;
  const Attributes& attributes;

  const Value& operator[](size_t i) const { return operands[i]; }
};

// What the rules for transforms see. They are defined in compiler/ops/transform_rules.h.
struct Derivation;
struct Transposition;
struct Pullback;
struct Batching;

enum class Form {
  kGeneral,
  kElementwise,
  kRearranging,  // Only moves the elements of its operands (for gather, of the first).
  kHost,         // Run by the runtime, and never offered to a backend.
};

// A function that builds a composite from simpler operations, and gives one result or several.
class Decomposition {
 public:
  constexpr Decomposition() = default;
  template <std::convertible_to<Value (*)(const Application&)> Build>
  constexpr Decomposition(Build build) : one_(build) {}
  template <std::convertible_to<Values (*)(const Application&)> Build>
  constexpr Decomposition(Build build) : many_(build) {}

  explicit operator bool() const { return one_ || many_; }
  Values operator()(const Application& call) const {
    return one_ ? Values{one_(call)} : many_(call);
  }

 private:
  Value (*one_)(const Application&) = nullptr;
  Values (*many_)(const Application&) = nullptr;
};

struct Operation {
  plugins::Word word;
  Form form = Form::kGeneral;
  // The shape rule. It throws for bad operands and may call `require`. An unknown size in a result
  // becomes a new symbol. Null for an operation with regions, which compiler/ops/control.h builds.
  Types (*infer)(const Application&) = nullptr;
  // What the operation does to its operands, if any is a ref.
  effects::EffectSet (*effects)(const Operation&, const Node&) = nullptr;
  // A cheaper way to exactly the same result, if there is one. Called after `infer`.
  std::optional<Value> (*simplify)(const Application&, const Type& result) = nullptr;
  // One element of an integer or bool result, from symbolic elements of the operands.
  std::optional<Dim> (*symbolic)(const Application&, const Shape& elements) = nullptr;
  // Set for a composite. One of several results has no `simplify`, and of the rules below only
  // `batch_several`: it is folded and differentiated through this.
  Decomposition decompose = {};
  // The tangent of the result. A composite without one is differentiated through `decompose`.
  Value (*derivative)(const Derivation&) = nullptr;
  // For a primitive whose tangent has no formula that holds at every order: the same function in
  // terms of other operations, through which it is differentiated.
  Value (*differentiable_form)(const Application&) = nullptr;
  // For an operation that is linear in some operands, the cotangent of one of them.
  Value (*transpose)(const Transposition&) = nullptr;
  // The cotangents of the operands, where there is a cheaper way than to transpose the derivative.
  Values (*pullback)(const Pullback&) = nullptr;
  // The operation over a leading batch axis. An elementwise one needs no rule of its own.
  Value (*batch)(const Batching&) = nullptr;
  Values (*batch_several)(const Batching&) = nullptr;
  bool is_distinct = false;      // Each application makes a new object, so none is shared.
  const void* custom = nullptr;  // For one outside the vocabulary, the runtime's record of it.

  std::string_view name() const { return word.name; }
};

consteval plugins::Word word(std::string_view name) { return *plugins::find_word(name); }

// Whether the node's symbols stand for the elements of its result, and not for its sizes.
bool binds_elements(const Node& node);

// What a node, with its regions, does to refs; the variables are ValueIds.
effects::EffectSet effects_of(const Node& node);

// The effects of main, by the position of its inputs.
effects::EffectSet effects_of(const Program& program);

}  // namespace tenon::compiler
