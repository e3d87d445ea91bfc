// Lowerings that several families share.
#pragma once

#include "compiler/numpy/arithmetic.h"
#include "compiler/numpy/axes.h"
#include "compiler/numpy/reductions.h"
#include "compiler/ops/rules.h"
#include "formats/onnx/node.h"

namespace tenon::formats::onnx {

using namespace compiler::numpy;  // NOLINT(google-build-using-namespace)

// Exporters write the extremes of int64 for "to the end". This means the same, and leaves room to
// add.
inline constexpr int64_t kBeyondAnySize = int64_t{1} << 61;

inline Value greater(Value a, Value b) { return less(b, a); }
inline Value is_nan(Value x) { return ~equal(x, x); }
inline Value if_negative(Value x, Value negative) {
  return select(less(x, scalar_like(x, 0)), negative, x);
}

// x in float32 or wider, and in float64 if an attribute that sets a precision asks for that.
Value at_precision(const Node& node, std::string_view attribute, Value x);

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

// The matrix whose columns are the axes from `axis` on.
Value as_matrix(Value x, int64_t axis);

// x[..., position, ...], without that axis. A negative position counts from the end.
Value pick(Value x, int64_t axis, const Dim& position);

}  // namespace tenon::formats::onnx
