// NumPy's functions, under NumPy's names, for use inside `jit` and `trace`. Operands broadcast, and
// dtypes are promoted as tenon/abstract/promotion.h says. Axes may be negative.
#pragma once

#include <string>

#include "tenon/sdk/array.h"

namespace tenon {

using Axes = std::vector<int64_t>;

// ---- Making arrays ----

Array full(const Shape& shape, const Array& value);
Array zeros(const Shape& shape, DType dtype = float32);
Array ones(const Shape& shape, DType dtype = float32);
Array arange(const Dim& stop);
Array astype(const Array& x, DType dtype);

// ---- Elementwise ----

Array operator-(const Array& x);
Array operator~(const Array& x);
Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator/(const Array& a, const Array& b);  // Integers give floats.
Array operator%(const Array& a, const Array& b);  // With the sign of b.
Array operator&(const Array& a, const Array& b);
Array operator|(const Array& a, const Array& b);
Array operator^(const Array& a, const Array& b);
Array operator<<(const Array& a, const Array& b);
Array operator>>(const Array& a, const Array& b);
Array operator<(const Array& a, const Array& b);
Array operator<=(const Array& a, const Array& b);
Array operator>(const Array& a, const Array& b);
Array operator>=(const Array& a, const Array& b);
// Not operators, since C++ takes those to give bool.
Array equal(const Array& a, const Array& b);
Array not_equal(const Array& a, const Array& b);

Array abs(const Array& x);
Array sign(const Array& x);
Array floor(const Array& x);
Array ceil(const Array& x);
Array round(const Array& x);
Array sqrt(const Array& x);
Array exp(const Array& x);
Array expm1(const Array& x);
Array log(const Array& x);
Array log1p(const Array& x);
Array sin(const Array& x);
Array cos(const Array& x);
Array tanh(const Array& x);
Array erf(const Array& x);
Array isnan(const Array& x);
Array isfinite(const Array& x);
Array floor_divide(const Array& a, const Array& b);
Array power(const Array& a, const Array& b);
Array arctan2(const Array& a, const Array& b);
Array maximum(const Array& a, const Array& b);
Array minimum(const Array& a, const Array& b);
Array where(const Array& condition, const Array& a, const Array& b);

// ---- Along axes. Without any, over all. ----

Array sum(const Array& x, const std::optional<Axes>& axes = {}, bool keepdims = false);
Array prod(const Array& x, const std::optional<Axes>& axes = {}, bool keepdims = false);
Array mean(const Array& x, const std::optional<Axes>& axes = {}, bool keepdims = false);
Array max(const Array& x, const std::optional<Axes>& axes = {}, bool keepdims = false);
Array min(const Array& x, const std::optional<Axes>& axes = {}, bool keepdims = false);

Array argmax(const Array& x, int64_t axis);
Array argmin(const Array& x, int64_t axis);
Array cumsum(const Array& x, int64_t axis);
Array cumprod(const Array& x, int64_t axis);
Array argsort(const Array& x, int64_t axis = -1);

// ---- Layout ----

Array reshape(const Array& x, const Shape& shape);  // One size may be -1.
Array transpose(const Array& x, const std::optional<Axes>& axes = {});
Array expand_dims(const Array& x, const Axes& axes);
Array squeeze(const Array& x, const Axes& axes);
Array broadcast_to(const Array& x, const Shape& shape);
Array concatenate(const Arrays& arrays, int64_t axis = 0);
Array stack(const Arrays& arrays, int64_t axis = 0);
Array pad(const Array& x, const Shape& before, const Shape& after, const Array& value = 0);
Array take_along_axis(const Array& x, const Array& indices, int64_t axis);
Array flatnonzero(const Array& x);

// ---- Networks ----

Array matmul(const Array& a, const Array& b);
Array einsum(const std::string& equation, const Arrays& operands);
Array relu(const Array& x);
Array sigmoid(const Array& x);
Array silu(const Array& x);
Array gelu(const Array& x);
Array softmax(const Array& x, int64_t axis = -1);
Array log_softmax(const Array& x, int64_t axis = -1);
Array layer_norm(const Array& x, const Array& scale, const Array& bias, double epsilon = 1e-5);

// ---- For transforms ----

// x, with a derivative of zero.
Array stop_gradient(const Array& x);
// Across the axis of that name: an enclosing vmap's, or a plugin's, such as "mpi".
Array axis_sum(const Array& x, const std::string& axis);
Array axis_index(const std::string& axis);
Array axis_size(const std::string& axis);

}  // namespace tenon
