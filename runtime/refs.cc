// Steps on refs.
#include <algorithm>

#include "compiler/ops/table.h"
#include "runtime/actions.h"
#include "runtime/cell.h"
#include "runtime/machine.h"

namespace tenon::runtime {
namespace {

void fill_cell(Cell& cell, Frame& frame, const Step& step) {
  const Datum& value = frame.values[step.operands.back()];
  step.shares ? cell.adopt(value) : cell.assign(value, frame.machine.queues);
}

// The compiler has checked every axis but those that grow.
void check_window(const Step& step, const Datum& whole, const int64_t* starts, const int64_t* steps,
                  const int64_t* shape) {
  for (int axis = 0; axis < whole.tensor.ndim; ++axis) {
    const __int128 first = starts[axis], last = first + __int128{shape[axis] - 1} * steps[axis];
    if (shape[axis] == 0 ||
        (std::min(first, last) >= 0 && std::max(first, last) < whole.shape()[axis]))
      continue;
    compiler::fail("{}: the write leaves a ref of {} on axis {}", describe(*step.node), whole.str(),
                   axis);
  }
}

// Saves what each tuple of indices selects. `axes` are those that they index.
void save_indexed(Frame& frame, const Step& step, const Datum& window, const int64_t* axes) {
  Cell& cell = *frame.operand(step, 0).cell;
  std::vector<compiler::Integers> indices(step.operands.size() - 1);
  Datum part = window;
  for (size_t k = 0; k < indices.size(); ++k) {
    frame.machine.queues.read_integers(frame.operand(step, k + 1), indices[k]);
    part.shape()[axes[k]] = 1;
  }
  for (size_t i = 0; i < indices[0].size() && cell.needs_saving(); ++i) {
    part.tensor.byte_offset = window.tensor.byte_offset;
    for (size_t k = 0; k < indices.size(); ++k) {
      const int64_t index = indices[k][i], size = window.shape()[axes[k]];
      if (index < -size || index >= size) {
        throw ffi::Error("IndexError",
                         fmt::format("{}: index {} is out of range for an axis of size {}",
                                     describe(*step.node), index, size));
      }
      part.tensor.byte_offset +=
          (index < 0 ? index + size : index) * window.strides()[axes[k]] * size_of(part.dtype());
    }
    cell.save(part, frame.machine.queues);
  }
}

}  // namespace

void make_ref(Frame& frame, const Step& step, const int64_t*) {
  // No ref outlives its block, so the cell of the last run is free.
  std::shared_ptr<Cell>& cell = frame.result(step).cell;
  if (!cell) cell = std::make_shared<Cell>(frame.machine.plan.lowered.state_memory);
  fill_cell(*cell, frame, step);
}

void assign_ref(Frame& frame, const Step& step, const int64_t*) {
  fill_cell(*frame.operand(step, 0).cell, frame, step);
}

void read_ref(Frame& frame, const Step& step, const int64_t* shape) {
  const Datum& contents = frame.operand(step, 0).cell->contents();
  const bool is_checked =
      step.node->is(compiler::kRefGet) && !step.node->attributes.dims("shape").empty();
  if (is_checked && !std::equal(contents.shape().begin(), contents.shape().end(), shape)) {
    const std::string& name =
        frame.machine.plan.lowered.program.values[step.node->operands[0]].name;
    compiler::fail("the ref \"{}\" holds {}, but its shape must be {}", name, contents.str(),
                   abstract::str(compiler::Shape(shape, shape + contents.tensor.ndim)));
  }
  if (step.shares) {
    frame.result(step) = contents;
  } else {
    frame.copy_into(step.results[0], contents, contents.memory);
  }
}

void append_to_ref(Frame& frame, const Step& step, const int64_t* sizes) {
  const int axis = static_cast<int>(sizes[0]);
  Cell& cell = *frame.operand(step, 0).cell;
  const Datum& value = frame.operand(step, 1);
  for (int other = 0; other < value.tensor.ndim; ++other) {
    if (other == axis || value.shape()[other] == cell.contents().shape()[other]) continue;
    // While it is empty, its other growing axes have no size to keep.
    if (cell.contents().shape()[axis] == 0) return cell.assign(value, frame.machine.queues);
    compiler::fail("{}: cannot append {} to {} on axis {}", describe(*step.node), value.str(),
                   cell.contents().str(), axis);
  }
  cell.append(value, axis, frame.machine.queues);
}

void open_window(Frame& frame, const Step& step, const int64_t* sizes) {
  Cell& cell = *frame.operand(step, 0).cell;
  Datum& window = frame.result(step) = cell.contents();
  const int rank = window.tensor.ndim;
  const int64_t *starts = sizes, *steps = starts + rank, *shape = steps + rank,
                *permutation = shape + rank;
  const int64_t first_indexed = permutation[rank];
  check_window(step, window, starts, steps, shape);
  slice_in_place(window, starts, steps, shape);
  if (step.operands.size() == 1) {
    cell.save(window, frame.machine.queues);
  } else if (cell.needs_saving()) {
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
