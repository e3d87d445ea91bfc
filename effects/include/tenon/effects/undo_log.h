// Undo for memory that is written in place, at a cost in proportion to the bytes written.
//
//   UndoLog log;
//   Mark mark = log.mark();
//   log.save(&row[0], sizeof row);                            // Before overwriting it.
//   log.record([&length, old = length] { length = old; });    // Any other change.
//   ...
//   log.rollback(mark);
//   log.release(mark);
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "tenon/effects/error.h"
#include "tenon/effects/undo_action.h"

namespace tenon::effects {

// Where rows of bytes lie. The log never reads or adds to `buffer`, so it may be a device's handle.
struct Rows {
  void* buffer = nullptr;
  size_t offset = 0;     // Bytes from the start of the buffer to the first row.
  ptrdiff_t stride = 0;  // Bytes from the start of one row to that of the next.
};

// A kind of memory, such as a GPU's. Its ranges are saved in log space of the same kind, so they
// never cross to the host. Copies may be asynchronous if they stay in order with each other, with
// `deallocate` and with the user's writes, as they do on one stream.
class Memory {
 public:
  virtual ~Memory() = default;

  // Returns a buffer, or throws.
  virtual void* allocate(size_t bytes) = 0;
  virtual void deallocate(void* buffer, size_t bytes) noexcept = 0;
  // Copies `row_count` rows of `row_bytes` each. Neither is zero, and the two sides never overlap.
  virtual void copy(Rows to, Rows from, size_t row_bytes, size_t row_count) = 0;
};

Memory& host_memory();

// A point to roll back to. It is live until it is released, or the log rolls back past it; then it
// is stale. Copies name the same point.
class Mark {
 public:
  Mark() = default;  // Live in no log.
  bool operator==(const Mark&) const = default;

 private:
  friend class UndoLog;
  Mark(uint64_t log, uint64_t serial) : log_(log), serial_(serial) {}

  uint64_t log_ = 0;
  uint64_t serial_ = 0;
};

// The changes made since the oldest live mark. With no live mark, nothing is kept. A cycle of mark,
// save and release that repeats allocates nothing. One thread uses a log at a time.
class UndoLog {
 public:
  UndoLog();
  // Marks follow the log. One that was moved from may only be assigned to or destroyed.
  UndoLog(UndoLog&&) noexcept;
  UndoLog& operator=(UndoLog&&) noexcept;
  // Undoes nothing.
  ~UndoLog();

  [[nodiscard]] Mark mark();

  // Undoes every change since `mark`, newest first. The mark stays live, and later ones go stale.
  // If a copy or an action throws, its change stays in the log, and the call can be repeated.
  void rollback(Mark mark);

  // Gives up `mark`, keeps the changes, and drops whatever precedes the oldest mark still live.
  // Marks are released in any order. Like `rollback`, this throws for a stale or foreign mark.
  void release(Mark mark);
  void release_all();

  bool is_live(Mark mark) const;
  // Whether any mark is live. If none is, `save` and `record` do nothing.
  bool recording() const;

  // Saves bytes that are about to be overwritten. They must stay allocated while the log can roll
  // back to them: to replace a buffer, `record` an action that owns the old one and swaps it back.
  // `memory` must outlive the log. If these throw, nothing was saved.
  void save(void* address, size_t bytes);
  void save(Rows rows, size_t row_bytes, size_t row_count, Memory& memory = host_memory());

  // Records how to undo any other change. The action runs at most once, must not use this log, and
  // is destroyed as soon as no mark needs it. `bytes_owned` counts towards `bytes_held`.
  void record(UndoAction action, size_t bytes_owned = 0);

  // The bytes that live marks need: those saved, and those that actions own.
  size_t bytes_held() const;
  // The log space now allocated, in all memories. Space that two cycles in a row have needed is
  // kept for the next; the rest is returned when the oldest mark is released.
  size_t bytes_reserved() const;
  // Returns all log space that is not in use.
  void shrink();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// All or nothing for a scope: rolls the log back on leaving it, unless `commit` was called.
// A failure to roll back ends the program, so call `UndoLog::rollback` yourself if undo can throw.
class Transaction {
 public:
  explicit Transaction(UndoLog& log) : log_(log), mark_(log.mark()) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {
    if (!log_.is_live(mark_)) return;
    log_.rollback(mark_);
    log_.release(mark_);
  }

  void commit() { log_.release(mark_); }

 private:
  UndoLog& log_;
  Mark mark_;
};

}  // namespace tenon::effects
