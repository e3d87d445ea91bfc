// The contents of a ref, and what it takes to undo each change to them.
#pragma once

#include "runtime/host/queues.h"

namespace tenon::runtime {

class RefStorage {
 public:
  explicit RefStorage(const Backend* memory) : memory_(memory) {}

  // From now on, changes go to `log`, if there is one, which this must outlive. Only the
  // contents at this point can be returned to, so nothing is logged twice until the next call.
  void begin(effects::UndoLog* log);

  bool has_started() const { return allocation_.contents.owner != nullptr; }
  // Room to grow lies between the rows, so the strides may have gaps.
  const RuntimeValue& contents() const { return allocation_.contents; }
  size_t bytes() const { return allocation_.bytes; }

  // These three swap buffers, so a view of the old contents stays as it was.
  void assign(const RuntimeValue& value, Queues& queues);
  void adopt(const RuntimeValue& value);  // Dense, in the ref's memory, and written by nobody else.
  void clear();

  // The value must match the contents on the other axes. Only the old length is logged.
  void append(const RuntimeValue& value, int axis, Queues& queues);

  // Call before a part of the contents is written in place.
  void save(const RuntimeValue& part, Queues& queues);
  bool needs_saving() const { return log_ && !saved_whole_; }

 private:
  struct Allocation {
    RuntimeValue contents;
    compiler::Integers capacity;
    size_t bytes = 0;
    bool in_log = false;  // The log may hold ranges of this buffer.
  };

  void log_replacement();
  void grow(int axis, int64_t length, Queues& queues);

  const Backend* memory_;
  Allocation allocation_;
  Pool pool_;
  RuntimeValue scratch_;

  // Since `begin`.
  effects::UndoLog* log_ = nullptr;
  bool replaced_ = false;
  bool saved_whole_ = false;
  size_t saved_bytes_ = 0;
  uint64_t logged_axes_ = 0;
};

}  // namespace tenon::runtime
