// Checks that the shape rules share.
#pragma once

#include "compiler/ops/ops.h"
#include "compiler/ops/table.h"

namespace tenon::compiler {

using abstract::Tensor;

// The dtypes that an operation takes.
enum class Takes { kAny, kNumbers, kFloats, kIntegers, kBits /* integers and bool */ };

// The dtype that all of the operands have.
DType common_dtype(std::span<const Value> operands, Takes takes);

void require_rank(Value x, int rank, std::string_view what);
void require_least_rank(Value x, int rank, std::string_view what);
void require_equal(const Application& call, const Dim& a, const Dim& b, std::string_view what);
// Requires that `from` broadcasts to exactly `to`.
void require_broadcasts(Builder& builder, const Shape& from, const Shape& to);

// An attribute that is an axis, counted from zero, of a tensor of this rank.
int64_t axis_attribute(const Application& call, int64_t rank);
// An attribute that has one entry for each of `count` axes.
const Shape& axes_attribute(const Application& call, std::string_view name, size_t count);
// An attribute that is a shape, so that no entry is negative.
const Shape& shape_attribute(const Application& call);

// The shapes that slice, transpose and gather give, which refs and scatter need as well.
Shape sliced_shape(const Application& call, const Shape& shape);
Shape transposed_shape(const Application& call, const Shape& shape);
Shape gathered_shape(const Application& call, const Shape& shape, std::span<const Value> indices);

// x in float32 if it is a narrower float, so that a decomposition rounds only at its end.
Value widened(Value x);

Integers range(int64_t count);

// 1 where x < 0, and 0 elsewhere.
Dim is_negative(const Dim& x);

}  // namespace tenon::compiler
