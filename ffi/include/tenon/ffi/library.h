// Shared libraries, loaded for good.
#pragma once

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

#include "tenon/ffi/error.h"

namespace tenon::ffi {

// A library is never unloaded, so no function, deleter or string from it can outlive its code, and
// this is only a name for it that may be copied and dropped freely.
class Library {
 public:
  // As for dlopen, a name without a slash is looked for on the system's path, not in the working
  // directory. Throws an OSError with the system loader's message.
  static Library open(const std::string& path) {
    if (path.empty()) throw Error("OSError", "cannot load a library: the path is empty");
    const bool is_searched = path.find('/') == std::string::npos;
    if (!is_searched) require_whole_file(path);
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle) return Library(handle, path);
    std::string message = dlerror();
    if (is_searched && access(path.c_str(), F_OK) == 0) {
      message += "; for the file in the working directory, write ./" + path;
    }
    throw Error("OSError", message);
  }

  // The address of a symbol, or null, as in find<double(double)>("cos").
  template <class T = void>
  T* find(const std::string& symbol) const {
    return reinterpret_cast<T*>(dlsym(handle_, symbol.c_str()));
  }

  const std::string& path() const { return path_; }

  // What dlopen returned: equal for two paths to one file.
  void* native_handle() const { return handle_; }

 private:
  Library(void* handle, std::string path) : handle_(handle), path_(std::move(path)) {}

  // dlopen would wait for ever on a pipe, and die of SIGBUS on a segment past the file's end.
  // Whatever else is wrong, it says itself.
  static void require_whole_file(const std::string& path) {
    if (struct stat status; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
      throw Error("OSError", path + ": it is not a regular file");
    }
    if (is_truncated(path)) {
      throw Error("OSError", path + ": the file is cut short; copy or build it again");
    }
  }

  static bool is_truncated(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const auto read_at = [file](auto& object, uint64_t offset) {
      return pread(file, &object, sizeof object, static_cast<off_t>(offset)) == sizeof object;
    };
    Elf64_Ehdr header;
    const bool is_elf = read_at(header, 0) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                        header.e_ident[EI_CLASS] == ELFCLASS64;
    bool truncated = false;
    for (size_t i = 0; is_elf && i < header.e_phnum && !truncated; ++i) {
      Elf64_Phdr segment;
      char last;
      truncated = !read_at(segment, header.e_phoff + i * sizeof segment) ||
                  (segment.p_filesz > 0 && !read_at(last, segment.p_offset + segment.p_filesz - 1));
    }
    close(file);
    return truncated;
  }

  void* handle_;
  std::string path_;
};

}  // namespace tenon::ffi
