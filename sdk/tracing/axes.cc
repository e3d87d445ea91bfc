// The functions that work along axes, or rearrange them.
#include "compiler/numpy/axes.h"

#include "compiler/numpy/einsum.h"
#include "compiler/numpy/reductions.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/rules.h"
#include "sdk/tracing/promotion.h"
#include "tenon/sdk/functions.h"

namespace tenon {
namespace {

namespace ops = compiler;
namespace numpy = compiler::numpy;
using internal::Trace;
using internal::traced;
using Operand = compiler::Value;

template <class Change>
Array changed(const Array& x, Change change) {
  return traced([&](Trace& trace) { return trace.array(change(trace.value(x))); });
}

compiler::Values in_one_dtype(Trace& trace, const Arrays& arrays) {
  const abstract::DType dtype = internal::strong(internal::promoted(arrays));
  compiler::Values values;
  for (const Array& x : arrays) values.push_back(trace.value(x, dtype));
  return values;
}

Array as_real(const Array& x) { return changed(x, numpy::as_real); }
Array as_summand(const Array& x) { return changed(x, numpy::as_summand); }

Array reduced(numpy::Reduction reduction, const Array& x, const std::optional<Axes>& axes,
              bool keepdims) {
  return changed(x,
                 [&](Operand value) { return numpy::reduced(reduction, value, axes, keepdims); });
}

Array along(Operand (*op)(Operand, int64_t), const Array& x, int64_t axis) {
  return changed(x, [&](Operand value) { return op(value, axis); });
}

}  // namespace

Array full(const Shape& shape, const Array& value) { return broadcast_to(value, shape); }
Array zeros(const Shape& shape, DType dtype) { return full(shape, astype(0, dtype)); }
Array ones(const Shape& shape, DType dtype) { return full(shape, astype(1, dtype)); }

Array arange(const Dim& stop) {
  return traced(
      [&](Trace& trace) { return trace.array(iota(trace.builder(), abstract::max(stop, 0))); });
}

Array sum(const Array& x, const std::optional<Axes>& axes, bool keepdims) {
  return reduced(ops::reduce_sum, as_summand(x), axes, keepdims);
}
Array prod(const Array& x, const std::optional<Axes>& axes, bool keepdims) {
  return reduced(ops::reduce_prod, as_summand(x), axes, keepdims);
}
Array mean(const Array& x, const std::optional<Axes>& axes, bool keepdims) {
  return reduced(ops::reduce_mean, as_real(x), axes, keepdims);
}
Array max(const Array& x, const std::optional<Axes>& axes, bool keepdims) {
  return reduced(ops::reduce_max, x, axes, keepdims);
}
Array min(const Array& x, const std::optional<Axes>& axes, bool keepdims) {
  return reduced(ops::reduce_min, x, axes, keepdims);
}

Array argmax(const Array& x, int64_t axis) { return squeeze(along(ops::argmax, x, axis), {axis}); }
Array argmin(const Array& x, int64_t axis) { return squeeze(along(ops::argmin, x, axis), {axis}); }
Array cumsum(const Array& x, int64_t axis) { return along(ops::cumsum, as_summand(x), axis); }
Array cumprod(const Array& x, int64_t axis) { return along(ops::cumprod, as_summand(x), axis); }
Array softmax(const Array& x, int64_t axis) { return along(ops::softmax, as_real(x), axis); }
Array log_softmax(const Array& x, int64_t axis) {
  return along(ops::log_softmax, as_real(x), axis);
}

Array argsort(const Array& x, int64_t axis) {
  return changed(x, [&](Operand value) { return ops::argsort(value, axis, false); });
}

Array layer_norm(const Array& x, const Array& scale, const Array& bias, double epsilon) {
  const auto vector = [&](const Array& given) {
    return Trace::current().value(broadcast_to(astype(given, x.dtype()), {x.dim(-1)}));
  };
  return changed(x, [&](Operand value) {
    const Operand gain = vector(scale);
    return ops::layer_norm(value, gain, vector(bias), epsilon);
  });
}

Array reshape(const Array& x, const Shape& shape) {
  return changed(
      x, [&](Operand value) { return ops::reshape(value, numpy::with_rest_filled(value, shape)); });
}

Array transpose(const Array& x, const std::optional<Axes>& axes) {
  const Axes forwards = ops::range(x.rank());
  const Axes order = axes.value_or(Axes(forwards.rbegin(), forwards.rend()));
  return changed(x, [&](Operand value) { return ops::transpose(value, order); });
}

Array expand_dims(const Array& x, const Axes& axes) {
  return changed(x, [&](Operand value) { return unsqueeze(value, axes); });
}

Array squeeze(const Array& x, const Axes& axes) {
  return changed(x, [&](Operand value) { return ops::squeeze(value, axes); });
}

Array broadcast_to(const Array& x, const Shape& shape) {
  return changed(x, [&](Operand value) { return ops::broadcast(value, shape); });
}

Array concatenate(const Arrays& arrays, int64_t axis) {
  return traced(
      [&](Trace& trace) { return trace.array(concat(in_one_dtype(trace, arrays), axis)); });
}

Array einsum(const std::string& equation, const Arrays& operands) {
  return traced([&](Trace& trace) {
    return trace.array(numpy::einsum(equation, in_one_dtype(trace, operands)));
  });
}

Array stack(const Arrays& arrays, int64_t axis) {
  const DType dtype = traced([&](Trace&) { return internal::strong(internal::promoted(arrays)); });
  Arrays rows;
  for (const Array& x : arrays) rows.push_back(expand_dims(astype(x, dtype), {axis}));
  return concatenate(rows, axis);
}

Array pad(const Array& x, const Shape& before, const Shape& after, const Array& value) {
  return changed(x, [&](Operand inner) {
    return ops::pad(inner, Trace::current().value(value, inner.dtype()), before, after);
  });
}

Array take_along_axis(const Array& x, const Array& indices, int64_t axis) {
  return changed(x, [&](Operand value) {
    return numpy::take_along_axis(value, Trace::current().value(indices), axis);
  });
}

Array flatnonzero(const Array& x) { return changed(astype(x, boolean), ops::nonzero); }

Array axis_sum(const Array& x, const std::string& axis) {
  return changed(x, [&](Operand value) { return ops::axis_sum(value, axis); });
}

Array axis_index(const std::string& axis) {
  return traced([&](Trace& trace) { return trace.array(ops::axis_index(trace.builder(), axis)); });
}

Array axis_size(const std::string& axis) {
  return traced([&](Trace& trace) { return trace.array(ops::axis_size(trace.builder(), axis)); });
}

}  // namespace tenon
