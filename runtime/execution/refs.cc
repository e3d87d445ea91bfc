// Steps on refs.
#include <algorithm>

#include "compiler/ops/table.h"
#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"
#include "runtime/state/dense_storage.h"

namespace tenon::runtime {
namespace {

void fill_ref(RefStorage& storage, Frame& frame, const Step& step) {
  const RuntimeValue& value = frame.values[step.operands.back()];
  step.shares ? storage.adopt(value, *frame.executor.queues)
              : storage.assign(value, *frame.executor.queues);
}

DenseStorage& dense_storage(Frame& frame, const Step& step) {
  return static_cast<DenseStorage&>(*frame.operand(step, 0).storage);
}

// Saves what each tuple of indices selects. `axes` are those that they index.
void save_indexed(Frame& frame, const Step& step, const RuntimeValue& window, const int64_t* axes) {
  DenseStorage& storage = dense_storage(frame, step);
  std::vector<compiler::Integers> indices(step.operands.size() - 1);
  RuntimeValue part = window;
  for (size_t k = 0; k < indices.size(); ++k) {
    frame.executor.queues->read_integers(frame.operand(step, k + 1), indices[k]);
    part.shape()[axes[k]] = 1;
  }
  for (size_t i = 0; i < indices[0].size() && storage.needs_saving(); ++i) {
    part.tensor.byte_offset = window.tensor.byte_offset;
    for (size_t k = 0; k < indices.size(); ++k) {
      const int64_t index = checked_index(step, indices[k][i], window.shape()[axes[k]]);
      part.tensor.byte_offset += index * window.strides()[axes[k]] * size_of(part.dtype());
    }
    storage.save(part, *frame.executor.queues);
  }
}

}  // namespace

void check_shape_of_ref(Frame& frame, const Step& step, const int64_t* shape) {
  const RuntimeValue& contents = frame.operand(step, 0).storage->contents();
  const auto fits = [](int64_t held, int64_t wanted) {
    return held == wanted || wanted == kAnySize;
  };
  if (std::equal(contents.shape().begin(), contents.shape().end(), shape, fits)) return;
  const std::string& name = frame.executor.plan.lowered.program.values[step.node->operands[0]].name;
  compiler::fail("the ref \"{}\" holds {}, but its shape must be {}", name, contents.str(),
                 abstract::str(compiler::Shape(shape, shape + contents.tensor.ndim)));
}

// The compiler has checked every axis but those that grow.
void check_window(const Step& step, const RuntimeValue& whole, const int64_t* starts,
                  const int64_t* steps, const int64_t* shape) {
  for (int axis = 0; axis < whole.tensor.ndim; ++axis) {
    const __int128 first = starts[axis], last = first + __int128{shape[axis] - 1} * steps[axis];
    if (shape[axis] == 0 ||
        (std::min(first, last) >= 0 && std::max(first, last) < whole.shape()[axis]))
      continue;
    compiler::fail("{}: the write leaves a ref of {} on axis {}", describe(*step.node), whole.str(),
                   axis);
  }
}

int64_t checked_index(const Step& step, int64_t index, int64_t size) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  throw ffi::Error("IndexError", fmt::format("{}: index {} is out of range for an axis of size {}",
                                             describe(*step.node), index, size));
}

void make_ref(Frame& frame, const Step& step, const int64_t*) {
  // No ref outlives its block, so the storage of the last run is free.
  std::shared_ptr<RefStorage>& storage = frame.result(step).storage;
  if (!storage) storage = std::make_shared<DenseStorage>(frame.executor.plan.lowered.state_memory);
  fill_ref(*storage, frame, step);
}

void assign_ref(Frame& frame, const Step& step, const int64_t*) {
  fill_ref(*frame.operand(step, 0).storage, frame, step);
}

void read_ref(Frame& frame, const Step& step, const int64_t* shape) {
  const RuntimeValue& contents = frame.operand(step, 0).storage->contents();
  const bool is_checked =
      step.node->is(compiler::kRefGet) && !step.node->attributes.dims("shape").empty();
  if (is_checked) check_shape_of_ref(frame, step, shape);
  if (!step.shares || (step.needs_dense && !contents.is_dense()))
    return frame.copy_into(step.results[0], contents, contents.memory);
  frame.result(step) = contents;
  if (step.needs_dense) frame.result(step).make_dense();
}

void append_to_ref(Frame& frame, const Step& step, const int64_t* sizes) {
  const int axis = static_cast<int>(sizes[0]);
  RefStorage& storage = *frame.operand(step, 0).storage;
  const RuntimeValue& value = frame.operand(step, 1);
  for (int other = 0; other < value.tensor.ndim; ++other) {
    if (other == axis || value.shape()[other] == storage.contents().shape()[other]) continue;
    // While it is empty, its other growing axes have no size to keep.
    if (storage.contents().shape()[axis] == 0) return storage.assign(value, *frame.executor.queues);
    compiler::fail("{}: cannot append {} to {} on axis {}", describe(*step.node), value.str(),
                   storage.contents().str(), axis);
  }
  storage.append(value, axis, *frame.executor.queues);
}

void keep_in_ref(Frame& frame, const Step& step, const int64_t* sizes) {
  RefStorage& storage = *frame.operand(step, 0).storage;
  const int axis = static_cast<int>(sizes[0]);
  const int64_t held = storage.contents().shape()[axis], length = sizes[2];
  const int64_t start = length == 0 ? held : sizes[1];  // An empty slice may start anywhere.
  const bool drops_end = sizes[3] != 0;
  if (start < 0 || start + length > held || (!drops_end && start + length != held)) {
    compiler::fail("{}: cannot keep {} positions from {} on axis {} of {}", describe(*step.node),
                   length, start, axis, storage.contents().str());
  }
  storage.keep(axis, start, length, *frame.executor.queues);
}

void select_in_ref(Frame& frame, const Step& step, const int64_t* sizes) {
  RefStorage& storage = *frame.operand(step, 0).storage;
  const int axis = static_cast<int>(sizes[0]);
  compiler::Integers& rows = frame.executor.integers;
  frame.executor.queues->read_integers(frame.operand(step, 1), rows);
  try {
    check_rows(rows, storage.contents(), axis);
  } catch (const ffi::Error& error) {
    throw error.within("in " + describe(*step.node));
  }
  storage.select(axis, rows, *frame.executor.queues);
}

void open_window(Frame& frame, const Step& step, const int64_t* sizes) {
  DenseStorage& storage = dense_storage(frame, step);
  RuntimeValue& window = frame.result(step) = storage.writable_contents(*frame.executor.queues);
  const int rank = window.tensor.ndim;
  const int64_t *starts = sizes, *steps = starts + rank, *shape = steps + rank,
                *permutation = shape + rank;
  const int64_t first_indexed = permutation[rank];
  check_window(step, window, starts, steps, shape);
  slice_in_place(window, starts, steps, shape);
  if (step.operands.size() == 1) {
    storage.save(window, *frame.executor.queues);
  } else if (storage.needs_saving()) {
    save_indexed(frame, step, window, permutation + first_indexed);
  }
  int64_t strides[compiler::kMaxRank];
  std::ranges::copy(window.strides(), strides);
  for (int axis = 0; axis < rank; ++axis) {
    window.shape()[axis] = shape[permutation[axis]];
    window.strides()[axis] = strides[permutation[axis]];
  }
}

}  // namespace tenon::runtime
