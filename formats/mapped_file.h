#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace tenon::formats {

// A file mapped read-only. Whatever points into it, such as a tensor, shares its ownership.
// Replacing the file by renaming leaves the mapping as it was; writing into the file does not.
class MappedFile {
 public:
  // Throws ffi::Error, with the path and the cause, for a file that is missing, unreadable, empty,
  // a folder, a pipe or a Git LFS pointer.
  static std::shared_ptr<const MappedFile> open(const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  MappedFile() = default;

  std::string_view bytes_;
};

}  // namespace tenon::formats
