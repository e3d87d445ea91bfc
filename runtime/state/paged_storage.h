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
  // Consecutive elements of one position, and what to write there.
  struct Patch {
    int64_t row, head, position, column, count;
    const char* from;
  };

  PagedStorage(std::shared_ptr<PagePool> pool, int axis) : pool_(std::move(pool)), axis_(axis) {}

  void begin(effects::UndoLog* log) override;

  bool has_started() const override { return table_.contents.tensor.ndim > 0; }
  const RuntimeValue& contents() const override { return table_.contents; }
  RuntimeValue copy_to_host(Queues& queues) const override;
  size_t bytes() const override;

  // Values must be dense, and on the host.
  void assign(const RuntimeValue& value, Queues& queues) override;
  void adopt(const RuntimeValue& value, Queues& queues) override { assign(value, queues); }
  void assign_zeros(compiler::DType dtype, std::span<const int64_t> shape, Queues& queues) override;
  void clear() override;

  void append(const RuntimeValue& value, int axis, Queues& queues) override;
  void keep(int axis, int64_t start, int64_t length, Queues& queues) override;
  void select(int axis, std::span<const int64_t> rows, Queues& queues) override;
  // In order, so that the last write to an element counts.
  void write(std::span<const Patch> patches, Queues& queues);

  std::shared_ptr<RefStorage> fork(bool has_checkpoint, Queues& queues) const override;

  PagePool& pool() const { return *pool_; }
  // Lists `width` pages for each row, from the one that has position `start`; zeros follow the
  // last. Returns where in the first page that position lies.
  int64_t list_pages(int64_t start, int64_t width, int64_t* table) const;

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
  int64_t offset_in_page(const Patch& patch) const;

  void log_replacement(size_t bytes_dropped);
  void log_overwrites(std::span<const Patch> patches);
  void start_empty(compiler::DType dtype, std::span<const int64_t> shape);
  void set_length(int64_t length) noexcept;
  Row& writable_row(int64_t row);
  char* writable_page(Row& row, int64_t index, Queue& queue) const;
  void apply(const Patch& patch, Queue& queue);

  std::shared_ptr<PagePool> pool_;
  int axis_;
  Table table_;

  // Since `begin`.
  effects::UndoLog* log_ = nullptr;
  bool replaced_ = false;
  size_t saved_bytes_ = 0;
  // Where the positions start that undoing the appends will drop anyway.
  std::optional<int64_t> appended_from_;
};

}  // namespace tenon::runtime
