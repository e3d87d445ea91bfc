#include "runtime/state/paged_storage.h"

#include <algorithm>
#include <utility>

namespace tenon::runtime {
namespace {

// Room for a context of some thousands, so that a growing list seldom needs a new buffer.
constexpr size_t kLeastListBytes = 1024;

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

effects::Rows rows_of(const RuntimeValue& value, int64_t offset, int64_t pitch = 0) {
  return {value.tensor.data, value.tensor.byte_offset + offset, pitch};
}

// Makes one transfer of copies that follow each other at even steps, since a device is slow to
// start one.
class EvenCopies {
 public:
  EvenCopies(int32_t direction, Queue& queue) : direction_(direction), queue_(queue) {}

  void add(effects::Rows to, effects::Rows from, int64_t bytes) {
    if (count_ == 1) {
      to_.stride = static_cast<ptrdiff_t>(to.offset - to_.offset);
      from_.stride = static_cast<ptrdiff_t>(from.offset - from_.offset);
    }
    if (count_ == 0 || bytes != bytes_ || !continues(to_, to) || !continues(from_, from)) {
      finish();
      to_ = to;
      from_ = from;
      bytes_ = bytes;
    }
    ++count_;
  }

  void finish() { queue_.transfer(direction_, to_, from_, bytes_, std::exchange(count_, 0)); }

 private:
  bool continues(const effects::Rows& rows, const effects::Rows& next) const {
    return rows.stride >= bytes_ && next.offset == rows.offset + count_ * rows.stride;
  }

  const int32_t direction_;
  Queue& queue_;
  effects::Rows to_, from_;
  int64_t bytes_ = 0, count_ = 0;
};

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
  Queue& queue = queues.for_memory(pool_->memory());
  copy.owner = queue.make_buffer(copy.bytes());
  copy.place(copy.owner.get(), 0, queue.memory());
  const int64_t step = page().position_bytes(), pitch = length() * step;
  int64_t start = 0;
  for (const std::shared_ptr<Row>& row : table_.rows) {
    for_each_run(table_.skip, length(), page().length,
                 [&](int64_t index, int64_t within, int64_t done, int64_t run) {
                   queue.copy(rows_of(copy, start + done * step, pitch),
                              pool_->rows_in((*row)[index], within * step, page().head_bytes()),
                              run * step, page().heads);
                 });
    start += page().heads * pitch;
  }
  return copy.memory ? queues.clone(copy, nullptr) : copy;
}

bool PagedStorage::can_read(const RuntimeValue& value) const {
  return !value.memory || value.memory == pool_->memory();
}

int32_t PagedStorage::direction_from(const RuntimeValue& value) const {
  return value.memory == pool_->memory() ? TENON_DEVICE_TO_DEVICE : TENON_HOST_TO_DEVICE;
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
  Queue& queue = queues.for_memory(pool_->memory());
  const Page zeros = pool_->take(queue);
  std::vector<char> bytes(page().bytes());
  queue.transfer(TENON_HOST_TO_DEVICE, pool_->rows_in(zeros, 0), {bytes.data()}, bytes.size(), 1);
  table_.rows[0]->assign(page_count(), zeros);
}

PagedStorage::Row& PagedStorage::writable_row(int64_t row) {
  std::shared_ptr<Row>& pages = table_.rows[row];
  if (!is_only_holder(pages)) pages = std::make_shared<Row>(*pages);
  if (std::ssize(*pages) > page_count()) pages->resize(page_count());
  return *pages;
}

// The page after a row's last is a new one.
const Page& PagedStorage::writable_page(Row& row, int64_t index, Queue& queue) const {
  if (index == std::ssize(row)) row.push_back(pool_->take(queue));
  if (is_only_holder(row[index].holders)) return row[index];
  const Page own = pool_->take(queue);
  const int64_t filled =
      std::clamp<int64_t>(table_.skip + length() - index * page().length, 0, page().length);
  queue.copy(pool_->rows_in(own, 0, page().head_bytes()),
             pool_->rows_in(row[index], 0, page().head_bytes()), filled * page().position_bytes(),
             page().heads);
  row[index] = own;
  return row[index];
}

void PagedStorage::set_length(int64_t length) noexcept {
  table_.contents.shape()[axis_] = length;
  for (const std::shared_ptr<Row>& row : table_.rows) {
    if (std::ssize(*row) > page_count() && is_only_holder(row)) row->resize(page_count());
  }
}

void PagedStorage::append(const RuntimeValue& value, int axis, Queues& queues) {
  if (!can_read(value)) return append(queues.clone(value, nullptr), axis, queues);
  const int64_t before = length(), count = value.shape()[axis_], step = page().position_bytes();
  if (count == 0) return;
  if (log_ && !replaced_ && !appended_from_) {
    log_->record([this, before] { set_length(before); });
    appended_from_ = before;
  }
  Queue& queue = queues.for_memory(pool_->memory());
  int64_t from = 0;
  for (int64_t i = 0; i < std::ssize(table_.rows); ++i, from += page().heads * count * step) {
    Row& row = writable_row(i);
    for_each_run(table_.skip + before, count, page().length,
                 [&](int64_t index, int64_t within, int64_t done, int64_t run) {
                   const Page& target = writable_page(row, index, queue);
                   queue.transfer(direction_from(value),
                                  pool_->rows_in(target, within * step, page().head_bytes()),
                                  rows_of(value, from + done * step, count * step), run * step,
                                  page().heads);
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

effects::Rows PagedStorage::place_of(const Patch& patch) const {
  const int64_t offset = patch.head * page().head_bytes() +
                         (table_.skip + patch.position) % page().length * page().position_bytes() +
                         patch.column * static_cast<int64_t>(size_of(page().dtype));
  return pool_->rows_in((*table_.rows[patch.row])[page_of(patch)], offset);
}

// All pages are taken first, since that may move the pool.
void PagedStorage::apply(std::span<const Patch> patches, int32_t direction, effects::Rows source,
                         Queue& queue) {
  for (const Patch& patch : patches) writable_page(writable_row(patch.row), page_of(patch), queue);
  EvenCopies copies(direction, queue);
  const auto width = static_cast<int64_t>(size_of(page().dtype));
  for (const Patch& patch : patches)
    copies.add(place_of(patch), {source.buffer, source.offset + patch.from}, patch.count * width);
  copies.finish();
}

// A fork may come to share the pages, so the old elements go back as any write does.
void PagedStorage::log_overwrites(std::span<const Patch> patches, const Queue& queue) {
  const auto width = static_cast<int64_t>(size_of(page().dtype));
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

  Queue outside_budget(queue.channel());
  Buffer saved = outside_budget.make_buffer(total);
  EvenCopies copies(TENON_DEVICE_TO_DEVICE, outside_budget);
  int64_t next = 0;
  for (Patch& patch : undoing) {
    patch.from = std::exchange(next, next + patch.count * width);
    copies.add({saved.get(), static_cast<size_t>(patch.from)}, place_of(patch),
               patch.count * width);
  }
  copies.finish();
  log_->record(
      [this, undoing = std::move(undoing), saved = std::move(saved), channel = queue.channel()] {
        Queue uncounted(channel);
        apply(undoing, TENON_DEVICE_TO_DEVICE, {saved.get()}, uncounted);
      },
      total);
}

void PagedStorage::write(std::span<const Patch> patches, const RuntimeValue& value,
                         Queues& queues) {
  if (!can_read(value)) return write(patches, queues.clone(value, nullptr), queues);
  Queue& queue = queues.for_memory(pool_->memory());
  if (log_ && !replaced_) log_overwrites(patches, queue);
  apply(patches, direction_from(value), rows_of(value, 0), queue);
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

// A list that a region has yet to read is still held, so the next one gets another buffer.
void PagedStorage::list_pages_on_device(int64_t start, RuntimeValue& table, RuntimeValue& skip,
                                        Queue& queue) {
  table.make_dense();
  listing_.resize(table.bytes() / sizeof(int64_t) + 1);
  listing_.back() = list_pages(start, table.shape()[1], listing_.data());
  if (listing_ != listed_) {
    listed_.clear();
    listed_buffer_.reset();
    const size_t bytes = listing_.size() * sizeof(int64_t);
    listed_buffer_ = list_buffers_.take(std::max(bytes, kLeastListBytes), queue);
    queue.transfer(TENON_HOST_TO_DEVICE, {listed_buffer_.get()}, {listing_.data()}, bytes, 1);
    listed_ = listing_;
  }
  table.owner = skip.owner = listed_buffer_;
  table.place(listed_buffer_.get(), 0, queue.memory());
  skip.place(listed_buffer_.get(), table.bytes(), queue.memory());
}

}  // namespace tenon::runtime
