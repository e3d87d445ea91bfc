// What `optimise` looks for. A pattern sees a value that has just been built from operands that
// were improved before it, and gives one that can stand for it, or else an empty Value.
#pragma once

#include <cmath>
#include <unordered_map>

#include "compiler/ops/rules.h"

namespace tenon::compiler {

// How often the program uses each value built so far.
class Uses {
 public:
  void add(Value x, int count) { counts_[x.id] += count; }
  // Whether a pattern can take x apart without having it computed twice.
  bool once(Value x) const {
    const auto found = counts_.find(x.id);
    return found == counts_.end() || found->second <= 1;
  }

 private:
  std::unordered_map<ValueId, int> counts_;
};

using Pattern = Value (*)(Value x, const Uses& uses);

// formulas.cc
Value as_gated_activation(Value x, const Uses& uses);
Value as_sigmoid(Value x, const Uses& uses);
Value as_softmax(Value x, const Uses& uses);
Value as_normalisation(Value x, const Uses& uses);
Value into_normalisation(Value x, const Uses& uses);
Value as_group_norm(Value x, const Uses& uses);
// rows.cc
Value without_unused_rows(Value x, const Uses& uses);
// attention.cc
Value as_attention(Value x, const Uses& uses);
Value without_repeated_heads(Value x, const Uses& uses);
// products.cc
Value into_weights(Value x, const Uses& uses);
Value without_padding(Value x, const Uses& uses);
Value without_flattening(Value x, const Uses& uses);
Value without_transposed_product(Value x, const Uses& uses);

inline bool is_a(Value x, const Operation& op) { return x && x.producer() && x.producer()->is(op); }

// What `match` gives for the operands of a commutative operation, in one order or else the other.
template <class Match>
auto in_either_order(Value x, const Operation& op, Match match) -> decltype(match(x, x)) {
  if (!is_a(x, op)) return {};
  if (auto found = match(x.operand(0), x.operand(1))) return found;
  return match(x.operand(1), x.operand(0));
}

// A value as another times a finite number.
struct Multiple {
  Value of;
  double factor;
};
inline std::optional<Multiple> as_multiple(Value x) {
  const auto times = [&](Value a, Value b) -> std::optional<Multiple> {
    const std::optional<double> number = a.shape() == x.shape() ? known_scalar(b) : std::nullopt;
    if (!number || !std::isnormal(*number)) return std::nullopt;
    return Multiple{a, is_a(x, kDiv) ? 1 / *number : *number};
  };
  if (is_a(x, kNeg)) return Multiple{x.operand(0), -1};
  return is_a(x, kDiv) ? times(x.operand(0), x.operand(1)) : in_either_order(x, kMul, times);
}

}  // namespace tenon::compiler
