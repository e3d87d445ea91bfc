// Steps that give the same elements under another shape and other strides.
#include <algorithm>
#include <cstring>

#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"

namespace tenon::runtime {

void slice_in_place(RuntimeValue& tensor, const int64_t* starts, const int64_t* steps,
                    const int64_t* shape) {
  const int rank = tensor.tensor.ndim;
  // An empty slice may start anywhere, and a single element may have any step.
  const bool is_empty = std::find(shape, shape + rank, 0) != shape + rank;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t& stride = tensor.tensor.strides[axis];
    if (!is_empty) tensor.tensor.byte_offset += starts[axis] * stride * size_of(tensor.dtype());
    if (!is_empty && shape[axis] > 1) stride *= steps[axis];
    tensor.tensor.shape[axis] = shape[axis];
  }
}

void view_reshaped(Frame& frame, const Step& step, const int64_t* shape) {
  RuntimeValue& view = frame.result(step);
  view.alias(frame.operand(step, 0));
  std::copy_n(shape, view.tensor.ndim, view.tensor.shape);
  view.make_dense();
}

void view_transposed(Frame& frame, const Step& step, const int64_t* permutation) {
  const RuntimeValue& from = frame.operand(step, 0);
  RuntimeValue& view = frame.result(step);
  view.alias(from);
  for (int axis = 0; axis < view.tensor.ndim; ++axis) {
    view.shape()[axis] = from.shape()[permutation[axis]];
    view.strides()[axis] = from.strides()[permutation[axis]];
  }
}

void view_sliced(Frame& frame, const Step& step, const int64_t* sizes) {
  RuntimeValue& view = frame.result(step) = frame.operand(step, 0);
  const int rank = view.tensor.ndim;
  slice_in_place(view, sizes, sizes + rank, sizes + 2 * rank);
}

void view_broadcast(Frame& frame, const Step& step, const int64_t* shape) {
  const RuntimeValue& from = frame.operand(step, 0);
  RuntimeValue& view = frame.result(step);
  view.alias(from);
  for (int axis = 0; axis < view.tensor.ndim; ++axis) {
    const int source = axis - (view.tensor.ndim - from.tensor.ndim);
    view.shape()[axis] = shape[axis];
    view.strides()[axis] = source < 0 || from.shape()[source] == 1 ? 0 : from.strides()[source];
  }
  view.bytes();  // Refuses a count of elements that overflows.
}

void bind_elements(Frame& frame, const Step& step, const int64_t*) {
  const RuntimeValue& from = frame.result(step) = frame.operand(step, 0);
  compiler::Integers& elements = frame.executor.integers;
  frame.executor.queues->read_integers(from, elements);
  for (const Binding& binding : step.bindings) {
    const int64_t element = elements[binding.position];
    if (element < 0 && !is_signed(from.dtype())) {
      compiler::fail("{}: {} is too large for a size", describe(*step.node),
                     static_cast<uint64_t>(element));
    }
    frame.symbols[binding.symbol] = element;
  }
}

void name_size(Frame& frame, const Step& step, const int64_t* value) {
  std::memcpy(frame.allocate(step.results[0], {}, nullptr).address(), value, sizeof *value);
  frame.symbols[step.bindings[0].symbol] = *value;
}

}  // namespace tenon::runtime
