// Tensor operations as functions; tenon/plugins/vocabulary.h says what each means. Operands must
// have one dtype, and a plain number takes that of the other operand. Axes may be negative.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// ---- Constants and sizes ----

Value scalar(Builder& builder, double value, DType dtype);
Value scalar_like(Value like, double value);
Value full(Builder& builder, const Shape& shape, double value, DType dtype);
Value iota(Builder& builder, const Dim& length);
// An integer or bool tensor of these values: a vector, or a scalar for `size`.
Value sizes(Builder& builder, const Shape& values, DType dtype = abstract::int64);
Value size(Builder& builder, const Dim& value, DType dtype = abstract::int64);
// The elements of a small integer or bool tensor, to be used as sizes. Those that depend on data
// become new symbols, of either sign, which the host reads when the program runs.
Shape as_sizes(Value x);
// The elements of a constant.
std::optional<Integers> known_integers(Value x);
std::optional<std::vector<double>> known_reals(Value x);
// The one value that a small constant, or a broadcast of one, has everywhere.
std::optional<double> known_scalar(Value x);

// ---- Elementwise ----

Value operator-(Value x);
Value operator~(Value x);  // not
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator&(Value a, Value b);
Value operator|(Value a, Value b);
Value operator^(Value a, Value b);
inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / scalar_like(a, b); }
inline Value operator+(double a, Value b) { return scalar_like(b, a) + b; }
inline Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
inline Value operator*(double a, Value b) { return scalar_like(b, a) * b; }
inline Value operator/(double a, Value b) { return scalar_like(b, a) / b; }

Value abs(Value x);
Value sign(Value x);
Value floor(Value x);
Value ceil(Value x);
Value round(Value x);
Value sqrt(Value x);
Value exp(Value x);
Value expm1(Value x);
Value log(Value x);
Value log1p(Value x);
Value sin(Value x);
Value cos(Value x);
Value tanh(Value x);
Value erf(Value x);
Value convert(Value x, DType dtype);
Value bitcast(Value x, DType dtype);
Value rem(Value a, Value b);
Value pow(Value a, Value b);
Value atan2(Value a, Value b);
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);
Value shift_left(Value a, Value b);
Value shift_right(Value a, Value b);
Value equal(Value a, Value b);
Value less(Value a, Value b);
Value less_equal(Value a, Value b);
Value select(Value condition, Value a, Value b);

// ---- Along axes. Reduced axes stay, with size 1. ----

Value reduce_sum(Value x, const Integers& axes);
Value reduce_prod(Value x, const Integers& axes);
Value reduce_max(Value x, const Integers& axes);
Value reduce_min(Value x, const Integers& axes);
Value reduce_mean(Value x, const Integers& axes);
Value argmax(Value x, int64_t axis);
Value argmin(Value x, int64_t axis);
Value cumsum(Value x, int64_t axis);
Value cumprod(Value x, int64_t axis);
Value argsort(Value x, int64_t axis, bool descending);

// ---- Layout ----

Value reshape(Value x, const Shape& shape);
Value squeeze(Value x, const Integers& axes);
Value unsqueeze(Value x, const Integers& axes);  // Axes of the result.
Value transpose(Value x, const Integers& permutation);
Value move_axis(Value x, int64_t from, int64_t to);
Value broadcast(Value x, const Shape& shape);
Value slice(Value x, const Shape& starts, const Shape& steps, const Shape& shape);
Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& length, const Dim& step = 1);
Value flip(Value x, int64_t axis);
Value concat(const Values& operands, int64_t axis);
// Here a negative amount cuts. `interior` is zeros by default.
Value pad(Value x, Value value, const Shape& low, const Shape& high, Integers interior = {});
// Integers as i64. One that is too large stays out of range, and does not count from the end.
inline Value as_index(Value x) {
  const bool may_wrap = x.dtype() == abstract::uint64;
  return convert(may_wrap ? minimum(x, size(*x.builder, INT64_MAX, x.dtype())) : x,
                 abstract::int64);
}
Value gather(Value x, const Values& indices, int64_t axis);
Value scatter(Value x, Value updates, const Values& indices, int64_t axis, std::string combine);
Value nonzero(Value x);

// ---- Products and windows ----

Value matmul(Value a, Value b);

// One entry in each list for each spatial axis.
struct Window {
  Integers strides;
  Integers dilations;
  Shape low;
  Shape high;
};
Value conv(Value x, Value weights, const Window& window, int64_t groups);
Value conv_transpose(Value x, Value weights, const Window& window, int64_t groups);
Value pool(Value x, const Integers& extent, const Window& window, std::string combine);

// ---- Composites ----

Value relu(Value x);
Value sigmoid(Value x);
Value silu(Value x);
Value gelu(Value x);
Value gelu_tanh(Value x);
Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);
Value layer_norm(Value x, Value scale, Value bias, double epsilon);
Value rms_norm(Value x, Value scale, double epsilon);
Value attention(Value query, Value key, Value value, Value mask /* or Value{} */, double scale,
                bool causal);
// The elements, and their positions.
Values top_k(Value x, const Dim& k, int64_t axis, bool largest);
Value matmul_integer(Value a, Value b, Value a_zero, Value b_zero);
Value matmul_quantized(Value x, Value weights, Value scales, Value zeros, int64_t bits);

// ---- For shape rules and importers ----

// The axis counted from the front. Throws if it is out of range.
int64_t normalise_axis(int64_t axis, int64_t rank);
// The shape to which both broadcast, after requiring that they do.
Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b);

}  // namespace tenon::compiler
