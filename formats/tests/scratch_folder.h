// What the tests of files share.
#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "formats/atomic_file.h"
#include "tenon/ffi/error.h"

namespace tenon::formats {

// Gives each test an empty folder.
class ScratchFolder : public testing::Test {
 protected:
  ScratchFolder() { std::filesystem::create_directory(folder_); }
  ~ScratchFolder() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + name; }

  std::string file_with(std::string_view bytes, const std::string& name = "file") const {
    write_file(path(name), bytes);
    return path(name);
  }

  size_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

 private:
  std::string folder_ = testing::TempDir() + "scratch é " + std::to_string(getpid()) + "/";
};

// While one lives, writes past `bytes` fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &original_);
    const rlimit limit{bytes, original_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &original_); }

 private:
  rlimit original_;
};

template <typename Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const ffi::Error& error) {
    return error.what();
  }
  return "(not refused)";
}

}  // namespace tenon::formats

#define EXPECT_REFUSAL(statement, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, refusal_of([&] { statement; }))
