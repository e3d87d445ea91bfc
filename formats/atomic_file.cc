#include "formats/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "tenon/ffi/error.h"

namespace tenon::formats {
namespace {

constexpr char kTemporaryPrefix[] = ".tenon-", kTemporarySuffix[] = ".tmp";

// With its final slash.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

// Makes a rename survive a power cut. The file is in place by now and some file systems cannot do
// this, so a failure is not reported.
void flush_folder(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), destination_(path_) {
  if (path_.empty() || path_.find('\0') != std::string::npos) {
    throw ffi::Error("OSError", "cannot write to a path that is empty or has a NUL character");
  }
  struct stat existing;
  if (stat(path_.c_str(), &existing) != 0) {
    open_temporary();
  } else if (S_ISREG(existing.st_mode)) {
    char resolved[PATH_MAX];
    if (!realpath(path_.c_str(), resolved) || access(resolved, W_OK) != 0) fail();
    destination_ = resolved;
    open_temporary();
    fchmod(descriptor_, existing.st_mode & 0777);
  } else {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail();
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

// Not mkstemp, whose files ignore the user's umask.
void AtomicFile::open_temporary() {
  static std::atomic<unsigned> count = 0;
  do {
    temporary_ = folder_of(destination_) + kTemporaryPrefix + std::to_string(getpid()) + "-" +
                 std::to_string(++count) + kTemporarySuffix;
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail();
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail();
    bytes.remove_prefix(written);
    position_ += written;
  }
}

void AtomicFile::seek(uint64_t position) {
  if (lseek(descriptor_, position, SEEK_SET) < 0) fail();
  position_ = position;
}

void AtomicFile::commit() {
  if (!temporary_.empty() && fsync(descriptor_) != 0) fail();
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) fail();
  temporary_.clear();
  flush_folder(folder_of(destination_));
}

bool AtomicFile::is_temporary(std::string_view name) {
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

void AtomicFile::fail() const {
  const std::string cause =
      errno == ENOENT ? "its folder does not exist" : std::generic_category().message(errno);
  throw ffi::Error("OSError", "cannot write \"" + path_ + "\": " + cause);
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace tenon::formats
