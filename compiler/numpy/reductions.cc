#include "compiler/numpy/reductions.h"

#include "compiler/ops/rules.h"

namespace tenon::compiler::numpy {

DType sum_dtype(DType dtype) {
  if (is_floating(dtype)) return dtype;
  return dtype.code == kDLUInt ? abstract::uint64 : abstract::int64;
}

Value as_summand(Value x) { return convert(x, sum_dtype(x.dtype())); }

Value as_real(Value x) { return is_floating(x.dtype()) ? x : convert(x, abstract::float32); }

Value reduced(Reduction reduction, Value x, const std::optional<Integers>& axes, bool keepdims) {
  const Integers chosen = axes.value_or(range(x.rank()));
  return keepdims ? reduction(x, chosen) : squeeze(reduction(x, chosen), chosen);
}

}  // namespace tenon::compiler::numpy
