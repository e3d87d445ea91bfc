#include "runtime/conformance/guarded.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tenon::conformance {
namespace {

constexpr size_t kGuardBytes = 1024;

std::string noise(std::string_view seed, size_t size) {
  Random random(seed);
  std::string bytes(size, 0);
  for (size_t i = 0; i < size; i += 8) {
    const uint64_t word = random.bits();
    std::memcpy(&bytes[i], &word, std::min<size_t>(8, size - i));
  }
  return bytes;
}

// Mappings are kept for the next buffer, since making one costs more than most cases do.
runtime::Buffer before_unreadable_page(size_t bytes) {
  thread_local std::multimap<size_t, runtime::Buffer> mappings;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = std::bit_ceil(std::max(bytes, page));
  auto [found, end] = mappings.equal_range(usable);
  while (found != end && found->second.use_count() > 1) ++found;
  if (found == end) {
    void* const start = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start, usable, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
    found = mappings.emplace(
        usable, runtime::Buffer(start, [=](void* mapping) { munmap(mapping, usable + page); }));
  }
  return {found->second, static_cast<char*>(found->second.get()) + usable - bytes};
}

// Calls `visit` with each element's row-major index and its place in the buffer.
template <class Visit>
void for_each_element(const Layout& layout, Visit visit) {
  Integers position(layout.shape.size());
  int64_t place = layout.first;
  for (int64_t index = 0, count = Constant{.shape = layout.shape}.size(); index < count; ++index) {
    visit(index, place);
    for (size_t axis = position.size(); axis-- > 0;) {
      place += layout.strides[axis];
      if (++position[axis] < layout.shape[axis]) break;
      place -= layout.strides[axis] * std::exchange(position[axis], 0);
    }
  }
}

}  // namespace

// Each guard has its own bytes, or a copy that runs on from one buffer into another would not show.
GuardedBuffer::GuardedBuffer(runtime::Queue& queue, std::string name, const std::string& contents,
                             bool fenced)
    : queue_(&queue),
      name_(std::move(name)),
      guard_(noise(name_, kGuardBytes)),
      size_(contents.size()),
      tail_(fenced && !queue.memory() ? 0 : kGuardBytes) {
  std::string image = guard_ + contents + guard_.substr(0, tail_);
  buffer_ = tail_ ? queue.make_buffer(image.size()) : before_unreadable_page(image.size());
  queue.transfer(TENON_HOST_TO_DEVICE, {buffer_.get()}, {image.data()}, image.size(), 1);
}

std::string GuardedBuffer::read() const {
  std::string image(kGuardBytes + size_ + tail_, 0);
  queue_->transfer(TENON_DEVICE_TO_HOST, {image.data()}, {buffer_.get()}, image.size(), 1);
  queue_->wait();
  for (size_t i = 0; i < kGuardBytes; ++i) {
    if (image[i] != guard_[i])
      throw Fault(
          fmt::format("writes up to {} bytes before the start of {}", kGuardBytes - i, name_));
  }
  for (size_t i = tail_; i-- > 0;) {
    if (image[kGuardBytes + size_ + i] != guard_[i])
      throw Fault(fmt::format("writes up to {} bytes past the end of {}", i + 1, name_));
  }
  return image.substr(kGuardBytes, size_);
}

Layout Layout::dense(const Integers& shape) {
  Layout layout{shape, shape, 0, 1};
  for (size_t axis = shape.size(); axis-- > 0; layout.span *= shape[axis])
    layout.strides[axis] = layout.span;
  return layout;
}

Layout Layout::scrambled(const Integers& shape, Random& random, bool may_repeat) {
  Layout layout = dense(shape);
  if (layout.span == 0) return layout;
  Integers order = random.permutation(std::ssize(shape));
  if (random.one_in(2)) std::ranges::sort(order, std::greater());
  layout.span = 1;
  for (const int64_t axis : order) {
    const int64_t gap = random.pick({0, 0, 1, 3}),
                  direction = random.pick({1, 1, 1, 1, -1, may_repeat ? 0 : 1});
    layout.strides[axis] = (layout.span + gap) * direction;
    const int64_t reach = std::abs(layout.strides[axis]) * (shape[axis] - 1);
    layout.span += reach;
    if (direction < 0) layout.first += reach;
  }
  return layout;
}

std::string Layout::spread(const Constant& tensor) const {
  const size_t width = size_of(tensor.dtype);
  const char* const elements = tensor.bytes().data();
  std::string contents(span * width, kUnwritten);
  for_each_element(*this, [&](int64_t index, int64_t place) {
    std::memcpy(&contents[place * width], elements + index * width, width);
  });
  return contents;
}

Constant Layout::collect(const std::string& contents, DType dtype) const {
  const size_t width = size_of(dtype);
  std::string elements(Constant{.shape = shape}.size() * width, 0);
  for_each_element(*this, [&](int64_t index, int64_t place) {
    std::memcpy(&elements[index * width], &contents[place * width], width);
  });
  return Constant::copy_of(dtype, shape, elements.data());
}

void check_copies(runtime::Queue& queue) {
  Random random("copies");
  for (int round = 0; round < 40; ++round) {
    const size_t bytes = random.between(1, 1 + round * round), rows = random.pick({1, 2, 7}),
                 size = rows * (bytes + 9) + 9;
    const int32_t direction = round % 3;
    const auto rows_of = [&](void* data, size_t start) {
      return effects::Rows{data, start + size_t(random.between(0, 9)),
                           int64_t(bytes) + random.between(0, 9)};
    };
    std::string source = noise("source", size), target = noise("target", size), expected = target;
    const GuardedBuffer from(queue, "the source of a copy", source, false),
        to(queue, "the target of a copy", target, false);
    const bool up = direction == TENON_HOST_TO_DEVICE, down = direction == TENON_DEVICE_TO_HOST;
    const size_t source_start = up ? 0 : kGuardBytes, target_start = down ? 0 : kGuardBytes;
    const effects::Rows read = rows_of(up ? source.data() : from.place().data, source_start);
    const effects::Rows written = rows_of(down ? target.data() : to.place().data, target_start);
    for (size_t row = 0; row < rows; ++row) {
      expected.replace(written.offset - target_start + row * written.stride, bytes, source,
                       read.offset - source_start + row * read.stride, bytes);
    }
    queue.transfer(direction, written, read, bytes, rows);
    std::ranges::fill(source, kUnwritten);  // The copy must have read it by now.
    queue.wait();
    if ((down ? target : to.read()) == expected) continue;
    throw Fault(
        fmt::format("a copy {} gives wrong bytes: {} rows of {} bytes, from offset {} with pitch "
                    "{} to offset {} with pitch {}",
                    up     ? "from the host"
                    : down ? "to the host"
                           : "within the device",
                    rows, bytes, read.offset, read.stride, written.offset, written.stride));
  }
}

}  // namespace tenon::conformance
