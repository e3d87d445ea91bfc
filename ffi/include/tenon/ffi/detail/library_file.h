// What dlopen and dlsym do not tell of a shared library, worked out from the bytes of its file.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <set>
#include <string>
#include <string_view>

#include "tenon/ffi/error.h"

namespace tenon::ffi::detail {

// It has no bytes if the file cannot be read.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return;
    if (struct stat status; fstat(file, &status) == 0) {
      const auto size = static_cast<size_t>(status.st_size);
      const void* const data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
      if (data != MAP_FAILED) bytes_ = {static_cast<const char*>(data), size};
    }
    close(file);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  }

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// Whether a segment ends past the end of the file. Linux's loader does not check that, so its
// 64-bit format is the one that is recognised; any other passes.
inline bool is_cut_short(std::string_view file) {
  constexpr size_t kHeaderBytes = 64, kSegmentsAt = 32, kSegmentCountAt = 56;
  constexpr size_t kSegmentBytes = 56, kStartAt = 8, kLengthAt = 32;
  if (file.size() < kHeaderBytes || !file.starts_with("\177ELF\2")) return false;
  const auto read = [file](auto number, size_t offset) {
    std::memcpy(&number, file.data() + offset, sizeof number);
    return number;
  };
  const auto overruns = [file](uint64_t start, uint64_t length) {
    return length > 0 && (start > file.size() || length > file.size() - start);
  };
  const uint64_t first = read(uint64_t{}, kSegmentsAt);
  const uint64_t length = read(uint16_t{}, kSegmentCountAt) * kSegmentBytes;
  if (overruns(first, length)) return true;
  for (uint64_t segment = first; segment < first + length; segment += kSegmentBytes) {
    if (overruns(read(uint64_t{}, segment + kStartAt), read(uint64_t{}, segment + kLengthAt))) {
      return true;
    }
  }
  return false;
}

// dlopen would wait for ever on a pipe, and die of SIGBUS on a file that is cut short. Whatever
// else is wrong, it says itself.
inline void require_whole_library(const std::string& path) {
  if (struct stat status; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error("OSError", path + ": it is not a regular file");
  }
  if (is_cut_short(MappedFile(path).bytes())) {
    throw Error("OSError", path + ": the file is cut short; copy or build it again");
  }
}

// As dlsym, but null for a symbol of another library that this one needs.
inline void* own_symbol(void* library, const std::string& symbol) {
  void* const address = dlsym(library, symbol.c_str());
  Dl_info place;
  if (!address || dladdr(address, &place) == 0) return nullptr;
  void* const owner = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (owner) dlclose(owner);
  return owner == library ? address : nullptr;
}

// The file that the loader found for a name, where the system says.
inline std::string file_of([[maybe_unused]] void* library, const std::string& name) {
#ifdef __linux__
  // The start of the loader's record, which is fixed for the sake of debuggers.
  struct Record {
    uintptr_t base;
    const char* path;
  };
  if (const Record * record; dlinfo(library, RTLD_DI_LINKMAP, &record) == 0) return record->path;
#endif
  return name;
}

// Every format keeps a symbol's name as text that ends in NUL, so the file gives the candidates and
// the loader confirms them.
inline std::set<std::string> own_symbols(void* library, const std::string& name,
                                         std::string_view prefix) {
  const MappedFile file(file_of(library, name));
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) {
    throw Error("OSError", name + " has no table of functions, and its file cannot be read");
  }
  std::set<std::string> symbols;
  for (size_t at = bytes.find(prefix); at != bytes.npos; at = bytes.find(prefix, at + 1)) {
    const std::string candidate(bytes.substr(at, bytes.find('\0', at) - at));
    if (own_symbol(library, candidate)) symbols.insert(candidate);
  }
  return symbols;
}

}  // namespace tenon::ffi::detail
