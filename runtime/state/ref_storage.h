// The contents of a ref, and what it takes to undo each change to them.
#pragma once

#include "runtime/host/queues.h"

namespace tenon::runtime {

// DenseStorage keeps the elements in one buffer, and PagedStorage in pages. Values that are given
// to either must have the ref's dtype and rank.
class RefStorage {
 public:
  virtual ~RefStorage() = default;

  // From now on, changes go to `log`, if there is one, which this must outlive. Only the
  // contents at this point can be returned to, so nothing is logged twice until the next call.
  virtual void begin(effects::UndoLog* log) = 0;

  virtual bool has_started() const = 0;
  // Those of PagedStorage have a dtype and a shape, but no elements.
  virtual const RuntimeValue& contents() const = 0;
  virtual RuntimeValue copy_to_host(Queues& queues) const = 0;
  // Whether or not a fork shares them.
  virtual size_t bytes() const = 0;

  // These four leave a view of the old contents as it was.
  virtual void assign(const RuntimeValue& value, Queues& queues) = 0;
  // The value is dense, in the ref's memory, and written by nobody else, so it need not be copied.
  virtual void adopt(const RuntimeValue& value, Queues& queues) = 0;
  virtual void assign_zeros(compiler::DType dtype, std::span<const int64_t> shape,
                            Queues& queues) = 0;
  virtual void clear() = 0;

  // The value must match the contents on the other axes. Only the old length is logged.
  virtual void append(const RuntimeValue& value, int axis, Queues& queues) = 0;
  // Cuts an axis to positions that it has.
  virtual void keep(int axis, int64_t start, int64_t length, Queues& queues) = 0;
  // Makes position i of an axis what position rows[i] was. See `check_rows`.
  virtual void select(int axis, std::span<const int64_t> rows, Queues& queues) = 0;

  // Another with the same contents, which it shares where it can. It changes nothing, so threads
  // may call it at once. `has_checkpoint` is whether the log may still be rolled back.
  virtual std::shared_ptr<RefStorage> fork(bool has_checkpoint, Queues& queues) const = 0;
  // Frees what it keeps only to spare later changes an allocation.
  virtual void trim() {}
};

// Counts negative rows from the end, and throws for one that the axis lacks. Contents without
// elements have any row that is asked for, so that a search may start with any number of beams.
void check_rows(std::span<int64_t> rows, const RuntimeValue& contents, int axis);

}  // namespace tenon::runtime
