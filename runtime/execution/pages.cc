// Steps on refs that lie in pages.
#include <algorithm>
#include <array>

#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"
#include "runtime/state/paged_storage.h"

namespace tenon::runtime {
namespace {

PagedStorage& paged_storage(Frame& frame, const Step& step) {
  return static_cast<PagedStorage&>(*frame.operand(step, 0).storage);
}

// A part of a ref of rank 4, and where its new elements lie.
struct Box {
  std::array<int64_t, 4> start, extent;
  std::array<int64_t, 4> step;  // In bytes.
  int64_t from;                 // In bytes, from the start of the value.
};

void add_patches(const Box& box, int64_t width, std::vector<PagedStorage::Patch>& patches) {
  const int64_t run = box.step[3] == width ? box.extent[3] : 1;
  for (int64_t row = 0; row < box.extent[0]; ++row) {
    for (int64_t head = 0; head < box.extent[1]; ++head) {
      for (int64_t position = 0; position < box.extent[2]; ++position) {
        const int64_t line =
            box.from + row * box.step[0] + head * box.step[1] + position * box.step[2];
        for (int64_t column = 0; column < box.extent[3]; column += run) {
          patches.push_back({.row = box.start[0] + row,
                             .head = box.start[1] + head,
                             .position = box.start[2] + position,
                             .column = box.start[3] + column,
                             .count = run,
                             .from = line + column * box.step[3]});
        }
      }
    }
  }
}

}  // namespace

void list_pages(Frame& frame, const Step& step, const int64_t* sizes) {
  PagedStorage& storage = paged_storage(frame, step);
  const int64_t start = sizes[0], width = sizes[1], *const pool_shape = sizes + 2;
  const int64_t* const shape = pool_shape + 4;
  check_shape_of_ref(frame, step, shape);

  RuntimeValue& pool = frame.result(step, 0);
  std::copy_n(pool_shape, 4, pool.tensor.shape);
  pool.make_dense();
  Queue& queue = frame.executor.queues->for_memory(storage.pool().memory());
  storage.pool().show_in(pool, queue);

  const int64_t table_shape[] = {shape[0], width};
  if (queue.memory()) {
    std::ranges::copy(table_shape, frame.result(step, 1).tensor.shape);
    return storage.list_pages_on_device(start, frame.result(step, 1), frame.result(step, 2), queue);
  }
  char* const table = frame.allocate(step.results[1], table_shape, nullptr).address();
  char* const skip = frame.allocate(step.results[2], {}, nullptr).address();
  *reinterpret_cast<int64_t*>(skip) =
      storage.list_pages(start, width, reinterpret_cast<int64_t*>(table));
}

void write_to_pages(Frame& frame, const Step& step, const int64_t* sizes) {
  PagedStorage& storage = paged_storage(frame, step);
  const int64_t *starts = sizes, *steps = starts + 4, *shape = steps + 4, *permutation = shape + 4;
  check_window(step, storage.contents(), starts, steps, shape);
  std::vector<compiler::Integers> indices(step.operands.size() - 2);
  for (size_t k = 0; k < indices.size(); ++k)
    frame.executor.queues->read_integers(frame.operand(step, k + 2), indices[k]);
  const int64_t first_indexed = indices.empty() ? 0 : permutation[4];
  const int64_t end_of_indexed = first_indexed + std::ssize(indices);
  const int64_t tuples = indices.empty() ? 1 : std::ssize(indices[0]);

  // The value has the window's axes, with the tuples in place of those that are indexed.
  const RuntimeValue& value = frame.operand(step, 1);
  const auto width = static_cast<int64_t>(size_of(value.dtype()));
  Box box{};
  int64_t stride = width, tuple_step = 0;
  for (int64_t position = 3; position >= 0; --position) {
    const int64_t axis = permutation[position];
    const bool is_indexed = position >= first_indexed && position < end_of_indexed;
    box.start[axis] = starts[axis];
    box.extent[axis] = is_indexed ? 1 : shape[axis];
    box.step[axis] = stride;
    if (is_indexed && position == first_indexed)
      tuple_step = std::exchange(stride, stride * tuples);
    stride *= box.extent[axis];
  }

  std::vector<PagedStorage::Patch> patches;
  for (int64_t i = 0; i < tuples; ++i) {
    for (size_t k = 0; k < indices.size(); ++k) {
      const int64_t axis = permutation[first_indexed + k];
      box.start[axis] = starts[axis] + checked_index(step, indices[k][i], shape[axis]);
    }
    box.from = i * tuple_step;
    add_patches(box, width, patches);
  }
  storage.write(patches, value, *frame.executor.queues);
}

}  // namespace tenon::runtime
