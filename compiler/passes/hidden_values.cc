#include "compiler/passes/hidden_values.h"

#include "compiler/passes/patterns.h"

namespace tenon::compiler {

GuardedValues without_guard(Value guarded) {
  if (!is_a(guarded, kSelect) || !is_a(guarded.operand(0), kOr)) return {guarded};
  const Value x = guarded.operand(1), counts = guarded.operand(0).operand(0);
  const Value test = guarded.operand(0).operand(1);
  const bool fits = known_scalar(guarded.operand(2)) == 0 && guarded.shape() == x.shape() &&
                    counts.rank() == 4 && counts.dim(3) == 1 && is_a(test, kLess) &&
                    known_scalar(test.operand(1)) == INFINITY && is_a(test.operand(0), kAbs);
  if (!fits) return {guarded};
  const Value tested = test.operand(0).operand(0);
  if (tested != x && tested != widened(x)) return {guarded};
  return {.values = x, .counts = counts};
}

Value with_guard(const GuardedValues& parts) {
  if (!parts.counts) return parts.values;
  const Value wide = widened(parts.values);
  const Value is_finite = less(abs(wide), scalar_like(wide, INFINITY));
  return select(parts.counts | is_finite, parts.values, scalar_like(parts.values, 0));
}

}  // namespace tenon::compiler
