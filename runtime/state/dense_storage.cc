#include "runtime/state/dense_storage.h"

#include <algorithm>

namespace tenon::runtime {
namespace {

// About what the log spends on an entry, apart from its bytes.
constexpr size_t kEntryBytes = 128;

RuntimeValue part_of(RuntimeValue whole, int axis, int64_t start, int64_t length) {
  whole.narrow(axis, start, length);
  return whole;
}

}  // namespace

void DenseStorage::begin(effects::UndoLog* log) {
  log_ = log;
  replaced_ = saved_whole_ = false;
  saved_bytes_ = logged_axes_ = 0;
}

RuntimeValue DenseStorage::copy_to_host(Queues& queues) const {
  return queues.clone(contents(), nullptr);
}

void DenseStorage::log_replacement() {
  if (!log_ || replaced_) return;
  log_->record([this, old = std::make_unique<Allocation>(allocation_)] { allocation_ = *old; },
               allocation_.bytes);
  replaced_ = saved_whole_ = true;
}

void DenseStorage::adopt(const RuntimeValue& value, Queues&) {
  log_replacement();
  allocation_.sharers = std::make_shared<char>();
  allocation_.contents = value;
  allocation_.capacity.assign(value.shape().begin(), value.shape().end());
  allocation_.bytes = value.bytes();
  allocation_.in_log = false;
}

void DenseStorage::assign(const RuntimeValue& value, Queues& queues) {
  scratch_ = value;
  scratch_.make_dense();
  scratch_.allocate(pool_, queues.for_memory(memory_));
  queues.copy(scratch_, value);
  adopt(scratch_, queues);
  scratch_.owner.reset();
}

void DenseStorage::assign_zeros(compiler::DType dtype, std::span<const int64_t> shape,
                                Queues& queues) {
  RuntimeValue zeros(dtype, shape);
  Pool once;
  zeros.allocate(once, queues.for_memory(nullptr));
  std::fill_n(zeros.address(), zeros.bytes(), 0);
  memory_ ? assign(zeros, queues) : adopt(zeros, queues);
}

void DenseStorage::clear() {
  log_replacement();
  allocation_ = {};
  pool_ = {};
}

DenseStorage::Allocation DenseStorage::allocate(std::span<const int64_t> shape,
                                                compiler::Integers capacity, Queues& queues) const {
  RuntimeValue whole(contents().dtype(), capacity);
  Allocation made{.contents = std::move(whole),
                  .capacity = std::move(capacity),
                  .sharers = std::make_shared<char>()};
  made.bytes = made.contents.bytes();
  made.contents.owner = queues.for_memory(memory_).make_buffer(made.bytes);
  made.contents.place(made.contents.owner.get(), 0, memory_);
  std::ranges::copy(shape, made.contents.tensor.shape);
  return made;
}

void DenseStorage::move_to(compiler::Integers capacity, Queues& queues) {
  const Allocation moved = allocate(contents().shape(), std::move(capacity), queues);
  queues.copy(moved.contents, contents());
  // A rollback keeps the new buffer if it can, or each retry of a step would move it again.
  if (allocation_.in_log) log_replacement();
  allocation_ = moved;
}

const RuntimeValue& DenseStorage::writable_contents(Queues& queues) {
  if (!is_only_holder(allocation_.sharers)) move_to(allocation_.capacity, queues);
  return contents();
}

void DenseStorage::append(const RuntimeValue& value, int axis, Queues& queues) {
  const int64_t before = contents().shape()[axis], after = before + value.shape()[axis];
  if (after > allocation_.capacity[axis]) {
    const bool can_double = contents().bytes() <= queues.for_memory(memory_).headroom() / 2;
    compiler::Integers capacity = allocation_.capacity;
    capacity[axis] = std::max(after, can_double ? 2 * before : 0);
    move_to(std::move(capacity), queues);
  }
  scratch_ = writable_contents(queues);
  scratch_.owner.reset();
  if (log_ && !replaced_ && !(logged_axes_ >> axis & 1)) {
    log_->record([this, axis, before] { allocation_.contents.shape()[axis] = before; });
    logged_axes_ |= uint64_t{1} << axis;
  }
  scratch_.narrow(axis, before, value.shape()[axis]);
  queues.copy(scratch_, value);
  allocation_.contents.shape()[axis] = after;
}

// The contents slide along the buffer, until an append finds no room at its end.
void DenseStorage::keep(int axis, int64_t start, int64_t length, Queues& queues) {
  const int64_t before = contents().shape()[axis], end = start + length;
  if (length == before) return;
  if (end < before && is_only_holder(allocation_.sharers)) {
    save(part_of(contents(), axis, end, before - end), queues);  // The next append lands there.
  } else if (end < before) {
    log_replacement();
  }
  if (log_ && !replaced_) {
    log_->record([this, axis, start, before] {
      allocation_.contents.narrow(axis, -start, before);
      allocation_.capacity[axis] += start;
    });
    allocation_.in_log = true;
  }
  allocation_.contents.narrow(axis, start, length);
  allocation_.capacity[axis] -= start;
}

void DenseStorage::select(int axis, std::span<const int64_t> rows, Queues& queues) {
  std::vector<int64_t> changed;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] != i) changed.push_back(i);
  }
  const auto row = [&](const RuntimeValue& whole, int64_t i) { return part_of(whole, axis, i, 1); };
  const bool has_elements = contents().bytes() > 0;
  // In place, a row is copied out, logged and copied in.
  if (std::ssize(rows) == contents().shape()[axis] && 3 * changed.size() <= rows.size()) {
    if (changed.empty() || !has_elements) return;
    std::vector<RuntimeValue> sources;
    for (const int64_t i : changed)
      sources.push_back(queues.clone(row(contents(), rows[i]), memory_));
    for (size_t k = 0; k < changed.size(); ++k) {
      const RuntimeValue target = row(writable_contents(queues), changed[k]);
      save(target, queues);
      queues.copy(target, sources[k]);
    }
    return;
  }
  compiler::Integers shape(contents().shape().begin(), contents().shape().end());
  compiler::Integers capacity = allocation_.capacity;
  shape[axis] = capacity[axis] = std::ssize(rows);
  const Allocation chosen = allocate(shape, std::move(capacity), queues);
  for (int64_t i = 0; has_elements && i < std::ssize(rows); ++i)
    queues.copy(row(chosen.contents, i), row(contents(), rows[i]));
  log_replacement();
  allocation_ = chosen;
}

// A rollback would write to a buffer that is in the log.
std::shared_ptr<RefStorage> DenseStorage::fork(bool has_checkpoint, Queues& queues) const {
  auto twin = std::make_shared<DenseStorage>(memory_);
  if (!has_started()) return twin;
  if (has_checkpoint && allocation_.in_log) {
    twin->assign(contents(), queues);
  } else {
    twin->allocation_ = allocation_;
    twin->allocation_.in_log = false;
  }
  return twin;
}

void DenseStorage::save(const RuntimeValue& part, Queues& queues) {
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
