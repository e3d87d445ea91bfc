// Functions along axes, and the dtypes in which NumPy computes them.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace tenon::compiler::numpy {

// Sums and products of integers and bools are done in 64 bits.
DType sum_dtype(DType dtype);
Value as_summand(Value x);

// x itself if it is a float, and else as float32.
Value as_real(Value x);

// Over every axis unless some are given. Unlike the operations, it drops them unless asked not to.
using Reduction = Value (*)(Value, const Integers&);
Value reduced(Reduction reduction, Value x, const std::optional<Integers>& axes, bool keepdims);

}  // namespace tenon::compiler::numpy
