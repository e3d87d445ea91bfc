// The contents of a ref as a list of pages for each row. Forks and beams share lists and pages, and
// whoever writes to a shared one copies it first.
//
// The ref's shape is taken as [rows, heads, length, depth], where the rows are its first axis and
// the length is the paged one. Only that axis is appended to and cut, and only rows are selected.
#pragma once

#include "runtime/host/page_pool.h"
#include "runtime/state/ref_storage.h"

namespace tenon::runtime {

class PagedStorage final : public RefStorage {
 public:
  // Consecutive elements of one position, and where their new values start, in bytes.
  struct Patch {
    int64_t row, head, position, column, count;
    int64_t from;
  };

  PagedStorage(std::shared_ptr<PagePool> pool, int axis) : pool_(std::move(pool)), axis_(axis) {}

  void begin(effects::UndoLog* log) override;

  bool has_started() const override { return table_.contents.tensor.ndim > 0; }
  const RuntimeValue& contents() const override { return table_.contents; }
  RuntimeValue copy_to_host(Queues& queues) const override;
  size_t bytes() const override;

  // Values must be dense.
  void assign(const RuntimeValue& value, Queues& queues) override;
  void adopt(const RuntimeValue& value, Queues& queues) override { assign(value, queues); }
  void assign_zeros(compiler::DType dtype, std::span<const int64_t> shape, Queues& queues) override;
  void clear() override;

  void append(const RuntimeValue& value, int axis, Queues& queues) override;
  void keep(int axis, int64_t start, int64_t length, Queues& queues) override;
  void select(int axis, std::span<const int64_t> rows, Queues& queues) override;
  // In order, so that the last write to an element counts.
  void write(std::span<const Patch> patches, const RuntimeValue& value, Queues& queues);

  std::shared_ptr<RefStorage> fork(bool has_checkpoint, Queues& queues) const override;

  PagePool& pool() const { return *pool_; }
  // Lists `width` pages for each row, from the one that has position `start`; zeros follow the
  // last. Returns where in the first page that position lies.
  int64_t list_pages(int64_t start, int64_t width, int64_t* table) const;
  // The same into device memory, which is written only when the list changes. `table` has its
  // shape.
  void list_pages_on_device(int64_t start, RuntimeValue& table, RuntimeValue& skip, Queue& queue);

 private:
  // It may have pages past the length, after a rollback.
  using Row = std::vector<Page>;

  struct Table {
    RuntimeValue contents;
    int64_t skip = 0;  // The positions of the first page that have been dropped.
    std::vector<std::shared_ptr<Row>> rows;
  };

  const PageShape& page() const { return pool_->shape(); }
  int64_t length() const { return table_.contents.shape()[axis_]; }
  int64_t page_count() const {
    return (table_.skip + length() + page().length - 1) / page().length;
  }
  int64_t page_of(const Patch& patch) const {
    return (table_.skip + patch.position) / page().length;
  }
  effects::Rows place_of(const Patch& patch) const;
  int32_t direction_from(const RuntimeValue& value) const;
  bool can_read(const RuntimeValue& value) const;

  void log_replacement(size_t bytes_dropped);
  void log_overwrites(std::span<const Patch> patches, const Queue& queue);
  void start_empty(compiler::DType dtype, std::span<const int64_t> shape);
  void set_length(int64_t length) noexcept;
  Row& writable_row(int64_t row);
  const Page& writable_page(Row& row, int64_t index, Queue& queue) const;
  void apply(std::span<const Patch> patches, int32_t direction, effects::Rows source, Queue& queue);

  std::shared_ptr<PagePool> pool_;
  int axis_;
  Table table_;

  // The list that the device has: the table, and then the position in the first page.
  std::vector<int64_t> listed_, listing_;
  Buffer listed_buffer_;
  Pool list_buffers_;

  // Since `begin`.
  effects::UndoLog* log_ = nullptr;
  bool replaced_ = false;
  size_t saved_bytes_ = 0;
  // Where the positions start that undoing the appends will drop anyway.
  std::optional<int64_t> appended_from_;
};

}  // namespace tenon::runtime
