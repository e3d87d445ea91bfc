#include "formats/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "tenon/ffi/error.h"

namespace tenon::formats {
namespace {

struct Descriptor {
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  int number;
};

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw ffi::Error("OSError", "cannot read \"" + path + "\": " + cause);
}

std::string last_system_error() { return std::generic_category().message(errno); }

bool is_git_lfs_pointer(std::string_view bytes) {
  constexpr size_t kLongestPointer = 1024;
  return bytes.size() <= kLongestPointer &&
         bytes.starts_with("version https://git-lfs.github.com/spec/");
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  if (path.find('\0') != std::string::npos) refuse(path.c_str(), "the path has a NUL character");
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status;
  if (descriptor.number < 0 || fstat(descriptor.number, &status) != 0) {
    refuse(path, last_system_error());
  }
  if (S_ISDIR(status.st_mode)) refuse(path, "it is a folder; name a file in it");
  if (!S_ISREG(status.st_mode)) refuse(path, "it is a pipe or a device; save its data to a file");
  if (status.st_size == 0) refuse(path, "the file is empty");

  std::shared_ptr<MappedFile> file(new MappedFile);
  const void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor.number, 0);
  if (address == MAP_FAILED) refuse(path, last_system_error());
  file->bytes_ = {static_cast<const char*>(address), static_cast<size_t>(status.st_size)};
  if (is_git_lfs_pointer(file->bytes_)) {
    refuse(path, "it is a Git LFS pointer, not the file itself; run `git lfs pull` to fetch that");
  }
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace tenon::formats
