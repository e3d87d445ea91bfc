#include "formats/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <map>
#include <mutex>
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

std::string stamp_of(const struct stat& status) {
  std::string stamp;
  for (const int64_t part : std::initializer_list<int64_t>{
           static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
           status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
           status.st_ctim.tv_nsec}) {
    stamp += std::to_string(part) + " ";
  }
  return stamp;
}

// Some file systems keep only even seconds.
bool is_past(timespec time) {
  timespec now;
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  if (time.tv_nsec == 0) return now.tv_sec >= time.tv_sec + 2;
  return std::pair(now.tv_sec, now.tv_nsec) > std::pair(time.tv_sec, time.tv_nsec);
}

// Never destroyed, since a model may outlive the statics.
struct OpenFiles {
  static OpenFiles& all() {
    static auto* const files = new OpenFiles;
    return *files;
  }

  std::mutex mutex;
  std::map<const char*, std::weak_ptr<const MappedFile>> by_end;
};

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
  file->stamp_ = stamp_of(status);
  file->is_settled_ = is_past(status.st_ctim);
  OpenFiles& files = OpenFiles::all();
  const std::lock_guard lock(files.mutex);
  files.by_end[file->bytes_.end()] = file;
  return file;
}

std::shared_ptr<const MappedFile> MappedFile::that_holds(std::string_view bytes) {
  std::shared_ptr<const MappedFile> file;
  {
    OpenFiles& files = OpenFiles::all();
    const std::lock_guard lock(files.mutex);
    const auto next = files.by_end.lower_bound(bytes.end());
    if (next != files.by_end.end()) file = next->second.lock();
  }
  return file && std::less_equal()(file->bytes_.data(), bytes.data()) ? file : nullptr;
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  {
    OpenFiles& files = OpenFiles::all();
    const std::lock_guard lock(files.mutex);
    files.by_end.erase(bytes_.end());
  }
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace tenon::formats
