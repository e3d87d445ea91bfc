// Shared libraries, loaded for good.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <string>

#include "tenon/ffi/detail/library_file.h"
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
    if (!is_searched) detail::require_whole_library(path);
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

  void* handle_;
  std::string path_;
};

}  // namespace tenon::ffi
