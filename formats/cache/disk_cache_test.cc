#include "formats/cache/disk_cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <thread>

#include "formats/atomic_file.h"
#include "tenon/ffi/error.h"
#include "tests/faults/allocations.h"

namespace tenon::formats {
namespace {

namespace fs = std::filesystem;

class Cache : public testing::Test {
 protected:
  static constexpr uint64_t kAmple = 1 << 30;

  std::vector<fs::path> files(const std::string& extension) const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
      if (file.path().extension() == extension) found.push_back(file.path());
    }
    return found;
  }

  uint64_t bytes_held() const {
    uint64_t bytes = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(folder))
      bytes += file.file_size();
    return bytes;
  }

  // In place, and with the time of the last write put back.
  static void flip_a_byte(const fs::path& path, std::streamoff place) {
    const fs::file_time_type written = fs::last_write_time(path);
    std::fstream(path).seekp(place).put('#');
    fs::last_write_time(path, written);
  }

  static void wait_a_tick() { std::this_thread::sleep_for(2 * MappedFile::kTick); }

  const std::string folder =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string large = std::string(200'000, 'w');
};

TEST_F(Cache, AnotherProcessFindsWhatWasKept) {
  EXPECT_FALSE(DiskCache(folder, kAmple).find("key"));
  EXPECT_EQ(DiskCache(folder, kAmple).keep("key", large)->bytes, large);
  DiskCache other(folder, kAmple);
  EXPECT_EQ(other.find("key")->bytes, large);
  EXPECT_FALSE(other.find("another key"));
  EXPECT_EQ(files(".digest").size(), 1);
}

TEST_F(Cache, ADamagedEntryIsMissingAndCanBeReplaced) {
  const std::function<void(const fs::path&)> damages[] = {
      [](const fs::path& path) { flip_a_byte(path, 2); },
      [](const fs::path& path) { fs::resize_file(path, fs::file_size(path) - 1); },
      [](const fs::path& path) { fs::resize_file(path, 3); },
      [](const fs::path& path) { fs::resize_file(path, 0); },
  };
  DiskCache cache(folder, kAmple);
  for (const std::string& bytes : {large, std::string("a small one")}) {
    for (const auto& damage : damages) {
      ASSERT_EQ(cache.keep("key", bytes)->bytes, bytes);
      damage(files(".entry").at(0));
      EXPECT_FALSE(cache.find("key"));
    }
  }
}

TEST_F(Cache, ADamagedNoteCostsOnlyTime) {
  DiskCache cache(folder, kAmple);
  cache.keep("key", large);
  flip_a_byte(files(".digest").at(0), 2);
  EXPECT_EQ(cache.find("key")->bytes, large);
}

TEST_F(Cache, AnEntryUnderAnotherNameIsRefused) {
  DiskCache cache(folder, kAmple);
  cache.keep("first", "one");
  const fs::path first = files(".entry").at(0);
  fs::remove(first);
  cache.keep("second", "two");
  fs::rename(files(".entry").at(0), first);
  EXPECT_FALSE(cache.find("first"));
}

TEST_F(Cache, WhatWasUsedLongestAgoMakesRoom) {
  const uint64_t limit = 2 * large.size() + 1000;
  DiskCache cache(folder, limit);
  write_file(folder + "/notes.entry", "");
  cache.keep("first", large);
  const auto second = cache.keep("second", large);
  wait_a_tick();
  cache.find("first");
  cache.keep("third", large);
  EXPECT_LE(bytes_held(), limit);
  EXPECT_TRUE(cache.find("first") && cache.find("third"));
  EXPECT_FALSE(cache.find("second"));
  EXPECT_EQ(second->bytes, large) << "a mapping outlives its file";
  EXPECT_TRUE(fs::exists(folder + "/notes.entry")) << "the user's own files stay";
}

TEST_F(Cache, AnEntryBeyondTheLimitIsNotKeptAndSaysSo) {
  DiskCache cache(folder, 1000);
  EXPECT_FALSE(cache.keep("key", large));
  EXPECT_THAT(cache.problem(), testing::HasSubstr("beyond the limit of 1000"));
  EXPECT_EQ(bytes_held(), 0);
}

TEST_F(Cache, TwoWritersNeverShowAPartOfAnEntry) {
  const auto write_and_read = [&] {
    DiskCache cache(folder, kAmple);
    for (int round = 0; round < 10; ++round) {
      for (const auto& entry : {cache.keep("key", large), cache.find("key")})
        EXPECT_TRUE(!entry || entry->bytes == large);
    }
    EXPECT_EQ(cache.problem(), "");
  };
  std::thread other(write_and_read);
  write_and_read();
  other.join();
  EXPECT_TRUE(DiskCache(folder, kAmple).find("key"));
  EXPECT_TRUE(files(".tmp").empty());
}

TEST_F(Cache, AFingerprintFollowsTheContentsAndNotThePath) {
  const std::string path = folder + ".model", copy = folder + ".copy";
  const auto fingerprint = [&](const std::string& of, size_t start = 0) {
    const auto file = MappedFile::open(of);
    return DiskCache(folder, kAmple).fingerprint(file->bytes().substr(start, 100'000));
  };
  write_file(path, large);
  write_file(copy, large);
  wait_a_tick();
  const std::string before = fingerprint(path);
  EXPECT_EQ(files(".digest").size(), 1);
  EXPECT_EQ(fingerprint(path), before);
  EXPECT_EQ(fingerprint(copy), before);
  EXPECT_NE(fingerprint(path, 1), before);
  flip_a_byte(path, 5);
  EXPECT_NE(fingerprint(path), before);
}

TEST_F(Cache, AFailedAllocationLeavesAnEntryWholeOrAbsent) {
  DiskCache cache(folder, kAmple);
  cache.keep("first", "so that the folder has been listed");
  int failures = 0;
  for (bool has_reached_it = true; has_reached_it; ++failures) {
    const std::string key = std::to_string(failures);
    std::optional<DiskCache::Entry> entry;
    tests::allocations_left = failures;
    try {
      entry = cache.keep(key, "bytes");
    } catch (const std::bad_alloc&) {
      entry = cache.find(key);
    }
    has_reached_it = std::exchange(tests::allocations_left, -1) < 0;
    ASSERT_TRUE(!entry || entry->bytes == "bytes") << "allocation " << failures;
    ASSERT_THAT(files(".tmp"), testing::IsEmpty()) << "allocation " << failures;
    ASSERT_EQ(cache.keep(key, "bytes")->bytes, "bytes");
  }
  EXPECT_GT(failures, 20);
}

TEST_F(Cache, AFileIsNoFolder) {
  write_file(folder, "text");
  EXPECT_THROW(DiskCache(folder, kAmple), ffi::Error);
}

}  // namespace
}  // namespace tenon::formats
