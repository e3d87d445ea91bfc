#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

namespace tenon::formats {

// A file mapped read-only. Whatever points into it, such as a tensor, shares its ownership.
// Replacing the file by renaming leaves the mapping as it was; writing into the file does not.
class MappedFile {
 public:
  // The longest step of the clock that files take their times from.
  static constexpr std::chrono::milliseconds kTick{10};

  // Throws ffi::Error, with the path and the cause, for a file that is missing, unreadable, empty,
  // a folder, a pipe or a Git LFS pointer.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  // The one that is open and has these bytes among its own, or null.
  static std::shared_ptr<const MappedFile> that_holds(std::string_view bytes);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  // The file's inode, size and times when it was opened.
  const std::string& stamp() const { return stamp_; }
  // Whether the clock had moved on since its last write, so that any other changes the stamp.
  bool is_settled() const { return is_settled_; }

 private:
  MappedFile() = default;

  std::string_view bytes_;
  std::string stamp_;
  bool is_settled_ = false;
};

}  // namespace tenon::formats
