// Lowerings that several families share.
#pragma once

#include "compiler/ops/numpy.h"
#include "compiler/ops/rules.h"
#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

// Exporters write the extremes of int64 for "to the end". This means the same, and leaves room to
// add.
inline constexpr int64_t kBeyondAnySize = int64_t{1} << 61;

inline Value greater(Value a, Value b) { return less(b, a); }
inline Value is_nan(Value x) { return ~equal(x, x); }
inline Value if_negative(Value x, Value negative) {
  return select(less(x, scalar_like(x, 0)), negative, x);
}
inline Value clamp(Value x, double low, double high) {
  return minimum(maximum(x, scalar_like(x, low)), scalar_like(x, high));
}

// x in float32 or wider, and in float64 if an attribute that sets a precision asks for that.
Value at_precision(const Node& node, std::string_view attribute, Value x);

// Requires exactly this shape, where arithmetic would take any that broadcasts, and gives x with
// these expressions for its sizes. `what` names x.
Value with_shape(Value x, const Shape& shape, std::string_view what);

// An importer that computes a formula of the first input in at least float32, to round only once.
template <Value (*formula)(Value x, const Node& node)>
Value widely(const Node& node) {
  if (!is_floating(node[0].dtype()))
    fail("takes floating-point numbers, not {}", name(node[0].dtype()));
  return convert(formula(widened(node[0]), node), node[0].dtype());
}

// The importer of an operator that is one function of its first input.
template <Value (*function)(Value)>
Value unary(const Node& node) {
  return function(node[0]);
}

// The only entry of a list that an input or an attribute gave.
template <class T>
T only(const std::vector<T>& values, std::string_view what) {
  if (values.size() != 1) fail("{} must be one number, not {}", what, values.size());
  return values[0];
}

// An attribute that has `count` entries, each `fallback` if it is missing.
Integers entries(const Node& node, std::string_view name, size_t count, int64_t fallback);

// The lists one after another.
Shape joined(std::initializer_list<Shape> parts);

// The shape with another size on one axis.
Shape with_size(Shape shape, int64_t axis, const Dim& size);

// A float32 constant of these values.
Value real_vector(Builder& builder, const Reals& values);

// log(1 + exp(x)), without overflow.
Value softplus(Value x);

// factor * (exp(x / scale) - 1) where x is negative, and x elsewhere.
Value exponential_linear(Value x, double factor, double scale = 1);

// The p-th root of a sum that is not negative. At zero, where it has no derivative, that is 0.
Value root_of(Value sum, double p);

// A maximum where it is finite, and else 0: what to subtract before taking exponentials.
Value finite_shift(Value peak);

// ONNX's Cast. With `saturate`, what is too large for an 8-bit float becomes its largest value.
Value cast(Value x, DType dtype, bool saturate = true);

// The sizes of the axes from `first` up to `last`.
Shape axes_of(Value x, int64_t first, int64_t last);

// The matrix whose columns are the axes from `axis` on.
Value as_matrix(Value x, int64_t axis);

// 0, 1, ... along one axis of a tensor of this rank, whose other sizes are 1.
Value positions(Builder& builder, const Dim& length, int64_t axis, int64_t rank);

// x[..., position, ...], without that axis. A negative position counts from the end.
Value pick(Value x, int64_t axis, const Dim& position);

// The indices of `gather` or `scatter` that run over all of `indices`, and use it on one axis.
Values element_indices(Value indices, int64_t axis);

// ONNX's GatherElements.
Value gather_elements(Value x, Value indices, int64_t axis);

}  // namespace tenon::formats::onnx
