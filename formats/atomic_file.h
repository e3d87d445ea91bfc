#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::formats {

// A file that appears whole or not at all. Bytes go to a temporary file beside `path`, which
// `commit` flushes to the disk and renames. Without a commit, nothing is left behind.
//
// A file that is replaced keeps its permissions, and a symbolic link keeps leading to it. A device
// or a pipe, such as /dev/null, is written directly. Every failure, a full disk included, throws
// ffi::Error with the path and the cause.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Not buffered, so write in large pieces.
  void write(std::string_view bytes);

  // Where the next write goes, for formats that return to fill in a header.
  uint64_t position() const { return position_; }
  void seek(uint64_t position);

  void commit();

  // Whether a file's name is that of a temporary, which a process that was killed leaves behind.
  static bool is_temporary(std::string_view name);

 private:
  void open_temporary();
  [[noreturn]] void fail() const;

  std::string path_;
  std::string destination_;  // `path_`, with symbolic links followed.
  std::string temporary_;    // Empty when there is none to rename or remove.
  int descriptor_ = -1;
  uint64_t position_ = 0;
};

// All of that in one call.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace tenon::formats
