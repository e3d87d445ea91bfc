#include "runtime/state/ref_storage.h"

#include <algorithm>

namespace tenon::runtime {
namespace {

// About what the log spends on an entry, apart from its bytes.
constexpr size_t kEntryBytes = 128;

}  // namespace

void RefStorage::begin(effects::UndoLog* log) {
  log_ = log;
  replaced_ = saved_whole_ = false;
  saved_bytes_ = logged_axes_ = 0;
}

void RefStorage::log_replacement() {
  if (!log_ || replaced_) return;
  log_->record([this, old = std::make_unique<Allocation>(allocation_)] { allocation_ = *old; },
               allocation_.bytes);
  replaced_ = saved_whole_ = true;
}

void RefStorage::adopt(const RuntimeValue& value) {
  log_replacement();
  allocation_.contents = value;
  allocation_.capacity.assign(value.shape().begin(), value.shape().end());
  allocation_.bytes = value.bytes();
  allocation_.in_log = false;
}

void RefStorage::assign(const RuntimeValue& value, Queues& queues) {
  scratch_ = value;
  scratch_.make_dense();
  scratch_.allocate(pool_, queues.for_memory(memory_));
  queues.copy(scratch_, value);
  adopt(scratch_);
  scratch_.owner.reset();
}

void RefStorage::clear() {
  log_replacement();
  allocation_ = {};
  pool_ = {};
}

void RefStorage::grow(int axis, int64_t length, Queues& queues) {
  Allocation larger{.capacity = allocation_.capacity};
  const bool can_double = allocation_.bytes <= queues.for_memory(memory_).headroom() / 2;
  larger.capacity[axis] = std::max(length, can_double ? 2 * allocation_.capacity[axis] : 0);
  RuntimeValue& moved = larger.contents = RuntimeValue(contents().dtype(), larger.capacity);
  larger.bytes = moved.bytes();
  moved.owner = queues.for_memory(memory_).make_buffer(larger.bytes);
  moved.place(moved.owner.get(), 0, memory_);
  std::ranges::copy(contents().shape(), moved.tensor.shape);
  queues.copy(moved, contents());
  // A rollback keeps the larger buffer if it can, or each retry of a step would grow it again.
  if (allocation_.in_log) log_replacement();
  allocation_ = larger;
}

void RefStorage::append(const RuntimeValue& value, int axis, Queues& queues) {
  const int64_t before = contents().shape()[axis], after = before + value.shape()[axis];
  if (after > allocation_.capacity[axis]) grow(axis, after, queues);
  if (log_ && !replaced_ && !(logged_axes_ >> axis & 1)) {
    log_->record([this, axis, before] { allocation_.contents.shape()[axis] = before; });
    logged_axes_ |= uint64_t{1} << axis;
  }
  scratch_ = contents();
  scratch_.owner.reset();
  scratch_.shape()[axis] = value.shape()[axis];
  scratch_.tensor.byte_offset += before * scratch_.strides()[axis] * size_of(value.dtype());
  queues.copy(scratch_, value);
  allocation_.contents.shape()[axis] = after;
}

void RefStorage::save(const RuntimeValue& part, Queues& queues) {
  if (!needs_saving()) return;
  // Once the parts have cost as much as the whole, the whole is saved, and then nothing more.
  saved_whole_ = saved_bytes_ + part.bytes() >= contents().bytes();
  scratch_ = saved_whole_ ? contents() : part;
  scratch_.owner.reset();
  for (int axis = 0; axis < scratch_.tensor.ndim; ++axis) {
    int64_t& stride = scratch_.strides()[axis];
    if (stride >= 0) continue;
    scratch_.tensor.byte_offset += (scratch_.shape()[axis] - 1) * stride * size_of(part.dtype());
    stride = -stride;
  }
  allocation_.in_log = true;
  Queue& queue = queues.for_memory(memory_);
  for_each_rows(scratch_, scratch_,
                [this, &queue](effects::Rows rows, effects::Rows, size_t row_bytes, size_t count) {
                  log_->save(rows, row_bytes, count, queue);
                  saved_bytes_ += row_bytes * count + kEntryBytes;
                });
}

}  // namespace tenon::runtime
