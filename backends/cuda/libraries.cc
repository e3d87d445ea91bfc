#include "backends/cuda/libraries.h"

#include "tenon/plugins/backend.h"

namespace tenon::cuda {
namespace {

using ffi::Error;

ffi::Library open(const std::string& file, const std::string& advice) {
  try {
    return ffi::Library::open(file);
  } catch (const Error& error) {
    throw Error("OSError", advice + " (" + std::string(error.message()) + ")");
  }
}

ffi::Library open_from_toolkit(const std::string& name) {
  const std::string major = std::to_string(CUDA_VERSION / 1000);
  return open("lib" + name + ".so." + major,
              "it needs " + name + " of CUDA " + major + "; put its folder on LD_LIBRARY_PATH");
}

[[noreturn]] void fail(const char* function, const std::string& reason, bool is_out_of_memory) {
  throw Error(is_out_of_memory ? "MemoryError" : "RuntimeError", function + (" failed: " + reason));
}

}  // namespace

void* find_function(const ffi::Library& library, const char* name) {
  if (void* function = library.find(name)) return function;
  throw Error("OSError", library.path() + " is too old: it lacks " + name);
}

void check(CUresult status, const char* function) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  if (driver().cuGetErrorString.unchecked(status, &reason) != CUDA_SUCCESS)
    reason = "unknown error";
  fail(function, reason, status == CUDA_ERROR_OUT_OF_MEMORY);
}

void check(nvrtcResult status, const char* function) {
  if (status == NVRTC_SUCCESS) return;
  const auto describe = nvrtc().library.find<decltype(nvrtcGetErrorString)>("nvrtcGetErrorString");
  fail(function, describe(status), status == NVRTC_ERROR_OUT_OF_MEMORY);
}

void check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const auto describe =
      lt().library.find<decltype(cublasLtGetStatusString)>("cublasLtGetStatusString");
  fail(function, describe(status), status == CUBLAS_STATUS_ALLOC_FAILED);
}

void warn_of(const std::exception& error) noexcept {
  plugins::log_message(TENON_LOG_WARNING, error.what());
}

const Driver& driver() {
  static const auto* const loaded = new Driver{open("libcuda.so.1", "there is no NVIDIA driver")};
  return *loaded;
}

const Nvrtc& nvrtc() {
  static const auto* const loaded = new Nvrtc{open_from_toolkit("nvrtc")};
  return *loaded;
}

const Lt& lt() {
  static const auto* const loaded = new Lt{open_from_toolkit("cublasLt")};
  return *loaded;
}

}  // namespace tenon::cuda
