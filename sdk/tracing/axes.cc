// The functions that work along axes, or rearrange them.
#include <algorithm>
#include <numeric>

#include "compiler/ops/directives.h"
#include "compiler/ops/numpy.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/rules.h"
#include "formats/onnx/einsum.h"
#include "sdk/tracing/promotion.h"
#include "tenon/sdk/functions.h"

namespace tenon {
namespace {

namespace ops = compiler;
using internal::Trace;
using internal::traced;
using Operand = compiler::Value;

template <class Change>
Array changed(const Array& x, Change change) {
  return traced([&](Trace& trace) { return trace.array(change(trace.value(x))); });
}

Axes every_axis(int64_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

compiler::Values in_one_dtype(Trace& trace, const Arrays& arrays) {
  const abstract::DType dtype = internal::strong(internal::promoted(arrays));
  compiler::Values values;
  for (const Array& x : arrays) values.push_back(trace.value(x, dtype));
  return values;
}

Array as_real(const Array& x) { return abstract::is_floating(x.dtype()) ? x : astype(x, float32); }

Array widened(const Array& x) {
  if (abstract::is_floating(x.dtype())) return x;
  return astype(x, ops::sum_dtype(x.dtype()));
}

Array reduced(Operand (*reduce)(Operand, const Axes&), const Array& x,
              const std::optional<Axes>& given, bool keepdims) {
  return changed(x, [&](Operand value) {
    const Axes axes = given.value_or(every_axis(value.rank()));
    return keepdims ? reduce(value, axes) : squeeze(reduce(value, axes), axes);
  });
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
  return reduced(ops::reduce_sum, widened(x), axes, keepdims);
}
Array prod(const Array& x, const std::optional<Axes>& axes, bool keepdims) {
  return reduced(ops::reduce_prod, widened(x), axes, keepdims);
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
Array cumsum(const Array& x, int64_t axis) { return along(ops::cumsum, widened(x), axis); }
Array cumprod(const Array& x, int64_t axis) { return along(ops::cumprod, widened(x), axis); }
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
  return changed(x, [&](Operand value) {
    Shape sizes = shape;
    if (const auto rest = std::ranges::find(sizes, Dim(-1)); rest != sizes.end()) {
      if (std::ranges::count(sizes, Dim(-1)) > 1)
        compiler::fail("reshape: only one size may be -1");
      *rest = 1;
      *rest = floor_div(element_count(value.shape()), element_count(sizes));
    }
    return ops::reshape(value, sizes);
  });
}

Array transpose(const Array& x, const std::optional<Axes>& axes) {
  const Axes forwards = every_axis(x.rank());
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
    compiler::Values values = in_one_dtype(trace, operands);
    if (values.size() <= 2) return trace.array(formats::onnx::einsum(equation, values));
    // What passes from one product to the next must not be rounded to a narrow float.
    const abstract::DType dtype = values[0].dtype();
    for (Operand& value : values) value = ops::widened(value);
    return trace.array(convert(formats::onnx::einsum(equation, values), dtype));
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
    const Operand chosen = Trace::current().value(indices);
    if (chosen.rank() != value.rank()) compiler::fail("take_along_axis: the ranks must be equal");
    compiler::Values positions;
    for (int i = 0; i < value.rank(); ++i) {
      Shape shape(value.rank(), 1);
      shape[i] = value.dim(i);
      positions.push_back(ops::reshape(iota(*value.builder, value.dim(i)), shape));
    }
    positions[ops::normalise_axis(axis, value.rank())] = chosen;
    return gather(value, positions, 0);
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
