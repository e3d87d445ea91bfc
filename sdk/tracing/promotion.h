// The dtype in which a function of several Arrays is done.
#pragma once

#include "compiler/numpy/promotion.h"
#include "sdk/tracing/trace.h"

namespace tenon::internal {

inline abstract::Promoted promoted(const Arrays& operands,
                                   compiler::numpy::Domain domain = compiler::numpy::Domain::kAny) {
  std::vector<compiler::numpy::OperandType> types;
  for (const Array& x : operands) types.push_back({.type = Trace::type_of(x)});
  return promoted(types, domain, compiler::numpy::Literals::kHost);
}

inline abstract::DType strong(abstract::Promoted type) {
  return type.is_weak && is_floating(type.dtype) ? abstract::float32 : type.dtype;
}

}  // namespace tenon::internal
