#include "runtime/state/paged_storage.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {
namespace {

// Visits positions [first, first + count) of a list of pages, as much as lies in one page at a
// time.
template <class Visit>
void for_each_run(int64_t first, int64_t count, int64_t page_length, Visit visit) {
  for (int64_t done = 0; done < count;) {
    const int64_t within = (first + done) % page_length;
    const int64_t run = std::min(count - done, page_length - within);
    visit((first + done) / page_length, within, done, run);
    done += run;
  }
}

}  // namespace

void PagedStorage::begin(effects::UndoLog* log) {
  log_ = log;
  replaced_ = false;
  saved_bytes_ = 0;
  appended_from_.reset();
}

size_t PagedStorage::bytes() const {
  return has_started() ? table_.rows.size() * page_count() * page().bytes() : 0;
}

RuntimeValue PagedStorage::copy_to_host(Queues& queues) const {
  RuntimeValue copy(contents().dtype(), contents().shape());
  copy.owner = queues.for_memory(nullptr).make_buffer(copy.bytes());
  copy.place(copy.owner.get(), 0, nullptr);
  const int64_t step = page().position_bytes();
  char* to = copy.address();
  for (const std::shared_ptr<Row>& row : table_.rows) {
    for (int64_t head = 0; head < page().heads; ++head, to += length() * step) {
      for_each_run(table_.skip, length(), page().length,
                   [&](int64_t index, int64_t within, int64_t done, int64_t run) {
                     const char* const from = (*row)[index].data.get() + head * page().head_bytes();
                     std::memcpy(to + done * step, from + within * step, run * step);
                   });
    }
  }
  return copy;
}

// The old table shares its pages with the new one, so no later write reaches them.
void PagedStorage::log_replacement(size_t bytes_dropped) {
  if (!log_ || replaced_) return;
  log_->record([this, old = std::make_unique<Table>(table_)] { table_ = *old; }, bytes_dropped);
  replaced_ = true;
}

void PagedStorage::clear() {
  log_replacement(bytes());
  table_ = {};
}

void PagedStorage::start_empty(compiler::DType dtype, std::span<const int64_t> shape) {
  Table empty{.contents = RuntimeValue(dtype, shape)};
  empty.contents.bytes();  // Refuses a count of elements that overflows.
  empty.contents.shape()[axis_] = 0;
  empty.rows.assign(shape[0], std::make_shared<Row>());
  log_replacement(bytes());
  table_ = empty;
}

void PagedStorage::assign(const RuntimeValue& value, Queues& queues) {
  start_empty(value.dtype(), value.shape());
  append(value, axis_, queues);
}

// All of it is one page, until parts are written.
void PagedStorage::assign_zeros(compiler::DType dtype, std::span<const int64_t> shape,
                                Queues& queues) {
  start_empty(dtype, shape);
  table_.contents.shape()[axis_] = shape[axis_];
  if (bytes() == 0) return;
  const Page zeros = pool_->take(queues.for_memory(nullptr));
  std::memset(zeros.data.get(), 0, page().bytes());
  table_.rows[0]->assign(page_count(), zeros);
}

PagedStorage::Row& PagedStorage::writable_row(int64_t row) {
  std::shared_ptr<Row>& pages = table_.rows[row];
  if (!is_only_holder(pages)) pages = std::make_shared<Row>(*pages);
  if (std::ssize(*pages) > page_count()) pages->resize(page_count());
  return *pages;
}

// The page after a row's last is a new one.
char* PagedStorage::writable_page(Row& row, int64_t index, Queue& queue) const {
  if (index == std::ssize(row)) row.push_back(pool_->take(queue));
  if (is_only_holder(row[index].data)) return row[index].data.get();
  const Page own = pool_->take(queue);
  const int64_t filled =
      std::clamp<int64_t>(table_.skip + length() - index * page().length, 0, page().length);
  for (int64_t head = 0; head < page().heads; ++head) {
    const int64_t offset = head * page().head_bytes();
    std::memcpy(own.data.get() + offset, row[index].data.get() + offset,
                filled * page().position_bytes());
  }
  row[index] = own;
  return own.data.get();
}

void PagedStorage::set_length(int64_t length) noexcept {
  table_.contents.shape()[axis_] = length;
  for (const std::shared_ptr<Row>& row : table_.rows) {
    if (std::ssize(*row) > page_count() && is_only_holder(row)) row->resize(page_count());
  }
}

void PagedStorage::append(const RuntimeValue& value, int, Queues& queues) {
  const int64_t before = length(), count = value.shape()[axis_], step = page().position_bytes();
  if (count == 0) return;
  if (log_ && !replaced_ && !appended_from_) {
    log_->record([this, before] { set_length(before); });
    appended_from_ = before;
  }
  Queue& queue = queues.for_memory(nullptr);
  const char* from = value.address();
  for (int64_t i = 0; i < std::ssize(table_.rows); ++i, from += page().heads * count * step) {
    Row& row = writable_row(i);
    for_each_run(table_.skip + before, count, page().length,
                 [&](int64_t index, int64_t within, int64_t done, int64_t run) {
                   char* const to = writable_page(row, index, queue) + within * step;
                   for (int64_t head = 0; head < page().heads; ++head) {
                     std::memcpy(to + head * page().head_bytes(),
                                 from + (head * count + done) * step, run * step);
                   }
                 });
  }
  table_.contents.shape()[axis_] = before + count;
}

void PagedStorage::keep(int, int64_t start, int64_t count, Queues&) {
  if (count == length()) return;
  const int64_t dropped = (table_.skip + start) / page().length;
  const bool changes_pages = dropped > 0 || start + count < length();
  if (changes_pages) {
    log_replacement(table_.rows.size() * (length() - count) * page().bytes() / page().length);
  } else if (log_ && !replaced_) {
    log_->record([this, skip = table_.skip, before = length()] {
      table_.skip = skip;
      set_length(before);
    });
  }
  appended_from_.reset();
  table_.contents.shape()[axis_] = start + count;
  for (int64_t i = 0; changes_pages && i < std::ssize(table_.rows); ++i) {
    Row& row = writable_row(i);
    row.erase(row.begin(), row.begin() + dropped);
  }
  table_.skip = (table_.skip + start) % page().length;
  table_.contents.shape()[axis_] = count;
}

void PagedStorage::select(int, std::span<const int64_t> rows, Queues&) {
  if (length() == 0) {
    compiler::Integers shape(contents().shape().begin(), contents().shape().end());
    shape[0] = std::ssize(rows);
    return start_empty(contents().dtype(), shape);
  }
  std::vector<std::shared_ptr<Row>> chosen;
  for (const int64_t row : rows) chosen.push_back(table_.rows[row]);
  if (chosen == table_.rows) return;
  // The next append gives each row a last page of its own, which leaves the old one to the log.
  log_replacement(table_.rows.size() * page().bytes());
  table_.rows = std::move(chosen);
  table_.contents.shape()[0] = std::ssize(rows);
}

int64_t PagedStorage::offset_in_page(const Patch& patch) const {
  return patch.head * page().head_bytes() +
         (table_.skip + patch.position) % page().length * page().position_bytes() +
         patch.column * static_cast<int64_t>(size_of(page().dtype));
}

void PagedStorage::apply(const Patch& patch, Queue& queue) {
  const int64_t index = (table_.skip + patch.position) / page().length;
  std::memcpy(writable_page(writable_row(patch.row), index, queue) + offset_in_page(patch),
              patch.from, patch.count * size_of(page().dtype));
}

// A fork may come to share the pages, so the old elements go back as any write does.
void PagedStorage::log_overwrites(std::span<const Patch> patches) {
  const size_t width = size_of(page().dtype);
  std::vector<Patch> undoing;
  size_t total = 0;
  for (const Patch& patch : patches) {
    if (appended_from_ && patch.position >= *appended_from_) continue;
    undoing.push_back(patch);
    total += patch.count * width;
  }
  if (undoing.empty()) return;
  saved_bytes_ += total + undoing.size() * sizeof(Patch);
  if (saved_bytes_ > bytes()) return log_replacement(bytes());

  std::vector<char> saved(total);
  char* next = saved.data();
  for (Patch& patch : undoing) {
    const Page& old = (*table_.rows[patch.row])[(table_.skip + patch.position) / page().length];
    patch.from = next;
    next = std::copy_n(old.data.get() + offset_in_page(patch), patch.count * width, next);
  }
  log_->record(
      [this, undoing = std::move(undoing), saved = std::move(saved)] {
        Queue outside_budget;
        for (const Patch& patch : undoing) apply(patch, outside_budget);
      },
      total);
}

void PagedStorage::write(std::span<const Patch> patches, Queues& queues) {
  if (log_ && !replaced_) log_overwrites(patches);
  Queue& queue = queues.for_memory(nullptr);
  for (const Patch& patch : patches) apply(patch, queue);
}

std::shared_ptr<RefStorage> PagedStorage::fork(bool, Queues&) const {
  auto twin = std::make_shared<PagedStorage>(pool_, axis_);
  twin->table_ = table_;
  return twin;
}

int64_t PagedStorage::list_pages(int64_t start, int64_t width, int64_t* table) const {
  const int64_t first = (table_.skip + start) / page().length;
  const int64_t count = std::clamp<int64_t>(page_count() - first, 0, width);
  for (const std::shared_ptr<Row>& row : table_.rows) {
    for (int64_t i = 0; i < count; ++i) *table++ = (*row)[first + i].index;
    table = std::fill_n(table, width - count, 0);
  }
  return (table_.skip + start) % page().length;
}

}  // namespace tenon::runtime
