// The dtype in which a function of several Arrays is done.
#pragma once

#include "sdk/tracing/trace.h"

namespace tenon::internal {

enum class Domain { kAny, kReal };

// Weak operands alone are combined at full width, so that 1 / 3.0 loses nothing beside a float64.
inline abstract::Promoted promoted(const Arrays& operands, Domain domain = Domain::kAny) {
  if (operands.empty()) compiler::fail("at least one array is needed");
  abstract::Promoted type = Trace::type_of(operands[0]);
  bool is_weak = true;
  for (const Array& x : operands) {
    type = promote(type, Trace::type_of(x));
    is_weak &= Trace::type_of(x).is_weak;
  }
  const bool is_real = is_floating(type.dtype) || domain == Domain::kReal;
  if (is_weak) return {is_real ? abstract::float64 : abstract::int64, true};
  if (type.is_weak) return {is_real ? abstract::float32 : abstract::int64};
  return {is_real && !is_floating(type.dtype) ? abstract::float32 : type.dtype};
}

inline abstract::DType strong(abstract::Promoted type) {
  return type.is_weak && is_floating(type.dtype) ? abstract::float32 : type.dtype;
}

}  // namespace tenon::internal
