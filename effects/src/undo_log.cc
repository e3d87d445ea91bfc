#include "tenon/effects/undo_log.h"

#include <atomic>
#include <cstring>
#include <string>
#include <variant>

#include "effects/src/log_space.h"
#include "effects/src/ring.h"

namespace tenon::effects {
namespace {

// More than any address space holds, and small enough to round up without overflow.
constexpr size_t kLargestSave = SIZE_MAX / 4;

class HostMemory final : public Memory {
 public:
  void* allocate(size_t bytes) override { return ::operator new(bytes); }
  void deallocate(void* buffer, size_t) noexcept override { ::operator delete(buffer); }

  void copy(Rows to, Rows from, size_t row_bytes, size_t row_count) override {
    for (size_t row = 0; row < row_count; ++row) {
      std::memcpy(address(to, row), address(from, row), row_bytes);
    }
  }

 private:
  static std::byte* address(const Rows& rows, ptrdiff_t row) {
    return static_cast<std::byte*>(rows.buffer) + rows.offset + row * rows.stride;
  }
};

struct SavedRows {
  Rows original;
  size_t row_bytes;
  size_t row_count;
  LogSpace* space;
  LogSpace::Piece piece;

  Rows in_log() const {
    return {piece.chunk->buffer, piece.offset, static_cast<ptrdiff_t>(row_bytes)};
  }
};

struct Change {
  std::variant<UndoAction, SavedRows> undo;
  size_t bytes = 0;
};

struct MarkRecord {
  uint64_t serial = 0;
  uint64_t changes_before = 0;
  bool released = false;
};

uint64_t new_log_identity() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

Memory& host_memory() {
  // Never destroyed, because a log with static lifetime returns its space at exit.
  static Memory& memory = *new HostMemory;
  return memory;
}

struct UndoLog::State {
  // The index in `marks` of a live mark, or `marks.size()`.
  size_t find(Mark mark) {
    if (mark.log_ != identity) return marks.size();
    size_t low = 0;
    for (size_t high = marks.size(); low < high;) {
      const size_t middle = low + (high - low) / 2;
      if (marks[middle].serial < mark.serial_) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const bool found = low < marks.size() && marks[low].serial == mark.serial_;
    return found && !marks[low].released ? low : marks.size();
  }

  size_t find_or_throw(Mark mark, const char* action) {
    const size_t index = find(mark);
    if (index < marks.size()) return index;
    throw Error(
        std::string("cannot ") + action +
        (mark.log_ == identity
             ? " a stale checkpoint: it was released, or a rollback went to an earlier one"
             : " a foreign checkpoint: use it only with the object that it was taken from"));
  }

  LogSpace& space_in(Memory& memory) {
    for (LogSpace& space : spaces) {
      if (&space.memory() == &memory) return space;
    }
    return spaces.emplace_back(memory);
  }

  uint64_t change_count() const { return dropped_count + changes.size(); }

  void append(Change change) {
    const size_t bytes = change.bytes;
    changes.push_back(std::move(change));
    bytes_held += bytes;
    change_demand.observe(changes.size());
    changed_in_cycle = true;
  }

  void give_back_space(const Change& change) {
    bytes_held -= change.bytes;
    if (const auto* saved = std::get_if<SavedRows>(&change.undo)) {
      saved->space->give_back(saved->piece);
    }
  }

  void undo_newest() {
    Change& change = changes.back();
    if (const auto* saved = std::get_if<SavedRows>(&change.undo)) {
      saved->space->memory().copy(saved->original, saved->in_log(), saved->row_bytes,
                                  saved->row_count);
    } else {
      std::get<UndoAction>(change.undo)();
    }
    give_back_space(change);
    changes.pop_back();
  }

  void drop_unreachable_changes() {
    const uint64_t needed_from = marks.empty() ? change_count() : marks.front().changes_before;
    for (; dropped_count < needed_from; ++dropped_count) {
      give_back_space(changes.front());
      changes.pop_front();
    }
  }

  // A cycle that changed nothing says nothing of what the next will need.
  void end_cycle() {
    if (!std::exchange(changed_in_cycle, false)) return;
    for (LogSpace& space : spaces) space.end_cycle();
    changes.trim(change_demand.end_cycle());
  }

  const uint64_t identity = new_log_identity();
  uint64_t last_serial = 0;
  Ring<MarkRecord> marks;  // By serial. The first and the last are never released ones.
  std::list<LogSpace> spaces;
  Ring<Change> changes;
  uint64_t dropped_count = 0;
  size_t bytes_held = 0;
  Demand change_demand;
  bool changed_in_cycle = false;
};

UndoLog::UndoLog() : state_(std::make_unique<State>()) {}
UndoLog::UndoLog(UndoLog&&) noexcept = default;
UndoLog& UndoLog::operator=(UndoLog&&) noexcept = default;
UndoLog::~UndoLog() = default;

Mark UndoLog::mark() {
  state_->marks.push_back({++state_->last_serial, state_->change_count()});
  return {state_->identity, state_->last_serial};
}

void UndoLog::rollback(Mark mark) {
  const size_t index = state_->find_or_throw(mark, "roll back to");
  while (state_->marks.size() > index + 1) state_->marks.pop_back();
  while (state_->change_count() > state_->marks.back().changes_before) state_->undo_newest();
}

void UndoLog::release(Mark mark) {
  Ring<MarkRecord>& marks = state_->marks;
  const size_t index = state_->find_or_throw(mark, "release");
  marks[index].released = true;
  while (!marks.empty() && marks.back().released) marks.pop_back();
  while (!marks.empty() && marks.front().released) marks.pop_front();
  if (index > 0) return;
  state_->drop_unreachable_changes();
  state_->end_cycle();
}

void UndoLog::release_all() {
  while (!state_->marks.empty()) state_->marks.pop_back();
  state_->drop_unreachable_changes();
  state_->end_cycle();
}

bool UndoLog::is_live(Mark mark) const { return state_->find(mark) < state_->marks.size(); }

bool UndoLog::recording() const { return !state_->marks.empty(); }

void UndoLog::save(void* address, size_t bytes) { save({.buffer = address}, bytes, 1); }

void UndoLog::save(Rows rows, size_t row_bytes, size_t row_count, Memory& memory) {
  if (!recording() || row_bytes == 0 || row_count == 0) return;
  if (row_count > kLargestSave / row_bytes) {
    throw Error("cannot save " + std::to_string(row_count) + " rows of " +
                std::to_string(row_bytes) + " bytes: no memory is that large");
  }
  const size_t bytes = row_bytes * row_count;
  if (row_count == 1 || rows.stride == static_cast<ptrdiff_t>(row_bytes)) {
    rows.stride = static_cast<ptrdiff_t>(bytes);
    row_bytes = bytes;
    row_count = 1;
  }
  state_->changes.reserve_one();
  LogSpace& space = state_->space_in(memory);
  const SavedRows saved{rows, row_bytes, row_count, &space, space.take(bytes)};
  try {
    memory.copy(saved.in_log(), rows, row_bytes, row_count);
  } catch (...) {
    space.give_back(saved.piece);
    throw;
  }
  state_->append({saved, bytes});
}

void UndoLog::record(UndoAction action, size_t bytes_owned) {
  if (recording()) state_->append({std::move(action), bytes_owned});
}

size_t UndoLog::bytes_held() const { return state_->bytes_held; }

size_t UndoLog::bytes_reserved() const {
  size_t bytes = 0;
  for (const LogSpace& space : state_->spaces) bytes += space.bytes_reserved();
  return bytes;
}

void UndoLog::shrink() {
  for (LogSpace& space : state_->spaces) space.shrink();
  state_->changes.trim(0);
}

}  // namespace tenon::effects
