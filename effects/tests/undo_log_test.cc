#include "tenon/effects/undo_log.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <vector>

#include "effects/tests/expect_error.h"

namespace {
size_t allocation_count = 0;
}

void* operator new(size_t bytes) {
  ++allocation_count;
  if (void* address = std::malloc(bytes)) return address;
  throw std::bad_alloc();
}
void operator delete(void* address) noexcept { std::free(address); }
void operator delete(void* address, size_t) noexcept { std::free(address); }

namespace tenon::effects {
namespace {

using Bytes = std::vector<unsigned char>;

// Memory whose buffers are small numbers, so that any use of one as an address crashes.
class Device : public Memory {
 public:
  void* allocate(size_t bytes) override {
    if (broken) throw Error("the device is lost");
    void* handle = reinterpret_cast<void*>(++last_handle_);
    buffers[handle].resize(bytes);
    return handle;
  }

  void deallocate(void* buffer, size_t bytes) noexcept override {
    EXPECT_EQ(buffers.at(buffer).size(), bytes);
    buffers.erase(buffer);
  }

  void copy(Rows to, Rows from, size_t row_bytes, size_t row_count) override {
    if (broken) throw Error("the device is lost");
    ++copy_count;
    bytes_copied += row_bytes * row_count;
    for (size_t row = 0; row < row_count; ++row) {
      std::memcpy(address(to, row, row_bytes), address(from, row, row_bytes), row_bytes);
    }
  }

  std::map<void*, Bytes> buffers;
  size_t copy_count = 0;
  size_t bytes_copied = 0;
  bool broken = false;

 private:
  unsigned char* address(Rows rows, size_t row, size_t row_bytes) {
    return &buffers.at(rows.buffer).at(rows.offset + row * rows.stride + row_bytes - 1) -
           (row_bytes - 1);
  }

  uintptr_t last_handle_ = 0;
};

void assign(UndoLog& log, int& place, int value) {
  log.save(&place, sizeof place);
  place = value;
}

TEST(UndoLog, RollsBackToOneMarkMoreThanOnce) {
  UndoLog log;
  int value = 1;
  const Mark mark = log.mark();
  for (int attempt = 2; attempt < 5; ++attempt) {
    assign(log, value, attempt);
    assign(log, value, -attempt);
    log.rollback(mark);
    EXPECT_EQ(value, 1);
  }
}

TEST(UndoLog, RefusesStaleAndForeignMarks) {
  UndoLog log, other;
  const Mark outer = log.mark(), inner = log.mark();
  log.rollback(outer);
  const Mark in_the_same_place = log.mark();
  EXPECT_ERROR(log.rollback(inner), "stale");
  EXPECT_ERROR(log.release(inner), "stale");
  EXPECT_ERROR(log.rollback(other.mark()), "foreign");
  EXPECT_ERROR(log.rollback(Mark()), "foreign");
  log.release(outer);
  EXPECT_ERROR(log.rollback(outer), "stale");
  EXPECT_TRUE(UndoLog(std::move(log)).is_live(in_the_same_place));
}

TEST(UndoLog, KeepsNothingWithoutALiveMark) {
  UndoLog log;
  int value = 1;
  const auto owned = std::make_shared<int>();
  assign(log, value, 2);
  log.record([owned] {}, 100);
  EXPECT_EQ(log.bytes_held() + log.bytes_reserved(), 0);
  EXPECT_EQ(owned.use_count(), 1);
}

TEST(UndoLog, DestroysAnActionOnceNoMarkNeedsIt) {
  UndoLog log;
  const auto small = std::make_shared<int>(), large = std::make_shared<int>();
  const Mark first = log.mark();
  log.record([small, only_moves = std::make_unique<int>()] { FAIL(); }, 10);
  const Mark second = log.mark();
  log.record([large, filler = std::array<int, 100>{5}] { *large = filler[0]; }, 20);
  log.release(first);
  EXPECT_EQ(small.use_count(), 1);
  EXPECT_EQ(log.bytes_held(), 20);
  log.rollback(second);
  EXPECT_EQ(*large, 5);
  EXPECT_EQ(large.use_count(), 1);
}

TEST(UndoLog, CopiesOnlyTheBytesWrittenAndEachSaveInOneCall) {
  Device device;
  void* cache = device.allocate(1 << 20);
  UndoLog log;
  const Mark mark = log.mark();
  log.save({cache, 64, 1024}, 8, 1000, device);
  log.rollback(mark);
  EXPECT_EQ(device.copy_count, 2);
  EXPECT_EQ(device.bytes_copied, 2 * 8000);
}

TEST(UndoLog, SurvivesAMemoryThatFails) {
  Device device;
  void* buffer = device.allocate(4);
  UndoLog log;
  const Mark mark = log.mark();
  device.broken = true;
  EXPECT_ERROR(log.save({buffer}, 4, 1, device), "lost");
  device.broken = false;
  log.save({buffer}, 4, 1, device);
  device.buffers[buffer] = {1, 2, 3, 4};
  device.broken = true;
  EXPECT_ERROR(log.save({buffer}, 4, 1, device), "lost");
  EXPECT_ERROR(log.rollback(mark), "lost");
  EXPECT_EQ(log.bytes_held(), 4);
  device.broken = false;
  log.rollback(mark);
  EXPECT_EQ(device.buffers[buffer], Bytes(4));
  EXPECT_ERROR(log.save({buffer}, size_t{1} << 40, size_t{1} << 40, device), "that large");
}

TEST(UndoLog, ReturnsTheSpaceOfALongCheckpointOnRelease) {
  UndoLog log;
  Bytes state(50000);
  const Mark checkpoint = log.mark();
  for (int step = 0; step < 200; ++step) {
    Transaction run(log);
    log.save(state.data(), state.size());
    run.commit();
  }
  EXPECT_EQ(log.bytes_held(), 200 * state.size());
  log.release(checkpoint);
  EXPECT_EQ(log.bytes_held(), 0);
  EXPECT_LE(log.bytes_reserved(), 128 << 10);
  log.shrink();
  EXPECT_EQ(log.bytes_reserved(), 0);
}

TEST(UndoLog, AllocatesNothingInASteadyCycle) {
  for (const bool overlapping : {false, true}) {
    UndoLog log;
    Bytes state(300000);
    size_t length = 0, allocations_when_warm = 0;
    Mark mark = log.mark();
    for (int cycle = 0; cycle < 200; ++cycle) {
      if (cycle == 20) allocations_when_warm = allocation_count;
      for (size_t bytes : {100, 40000, 300000, 40000, 70000}) log.save(state.data(), bytes);
      for (int i = 0; i < 50; ++i) log.record([&length, old = length++] { length = old; });
      if (!overlapping) log.release(mark);
      const Mark previous = std::exchange(mark, log.mark());
      if (overlapping) log.release(previous);
    }
    const size_t allocations = allocation_count - allocations_when_warm;
    EXPECT_EQ(allocations, 0) << overlapping;
  }
}

TEST(Transaction, RollsBackUnlessCommitted) {
  UndoLog log;
  int value = 1;
  {
    Transaction kept(log);
    assign(log, value, 2);
    {
      Transaction abandoned(log);
      assign(log, value, 3);
    }
    kept.commit();
  }
  EXPECT_EQ(value, 2);
  EXPECT_FALSE(log.recording());
}

// The model copies all of the state at each mark.
struct Snapshot {
  Mark mark;
  Bytes host, device;
  int counter;
  size_t bytes_written;
};

size_t overwrite_random_rows(std::mt19937& random, UndoLog& log, Bytes& bytes, void* buffer,
                             Memory& memory) {
  const size_t row_count = random() % 5;
  const size_t row_bytes = random() % (random() % 8 ? 50 : 20000);
  const size_t stride = row_bytes + random() % 3;
  const size_t offset = random() % (bytes.size() - 4 * stride);
  const bool backwards = row_count > 0 && random() % 4 == 0;
  const Rows rows = backwards ? Rows{buffer, offset + (row_count - 1) * stride, -ptrdiff_t(stride)}
                              : Rows{buffer, offset, ptrdiff_t(stride)};
  log.save(rows, row_bytes, row_count, memory);
  for (size_t row = 0; row < row_count; ++row) {
    std::memset(&bytes[offset + row * stride], random(), row_bytes);
  }
  return row_bytes * row_count;
}

TEST(UndoLog, AgreesWithWholeSnapshotsOnRandomHistories) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Device device;
    Bytes host(100000);
    void* buffer = device.allocate(host.size());
    int counter = 0;
    size_t written = 0;
    std::vector<Snapshot> live;
    auto log = std::make_unique<UndoLog>();
    for (int step = 0; step < 500; ++step) {
      const unsigned choice = random() % 12;
      const size_t chosen = live.empty() ? 0 : random() % live.size();
      if (choice < 3) {
        written += overwrite_random_rows(random, *log, host, host.data(), host_memory());
      } else if (choice < 6) {
        written += overwrite_random_rows(random, *log, device.buffers[buffer], buffer, device);
      } else if (choice < 7) {
        log->record([&counter, old = counter++] { counter = old; });
      } else if (choice < 10 || live.empty()) {
        live.push_back({log->mark(), host, device.buffers[buffer], counter, written});
      } else if (choice < 11) {
        log->release(live[chosen].mark);
        EXPECT_FALSE(log->is_live(live[chosen].mark));
        live.erase(live.begin() + chosen);
      } else {
        log->rollback(live[chosen].mark);
        for (; live.size() > chosen + 1; live.pop_back()) {
          ASSERT_FALSE(log->is_live(live.back().mark));
        }
        ASSERT_TRUE(host == live.back().host && device.buffers[buffer] == live.back().device);
        ASSERT_EQ(counter, live.back().counter);
        written = live.back().bytes_written;
      }
      ASSERT_EQ(log->bytes_held(), live.empty() ? 0 : written - live.front().bytes_written);
    }
    log.reset();
    EXPECT_EQ(device.buffers.size(), 1);
  }
}

}  // namespace
}  // namespace tenon::effects
