#include "backends/cuda/libraries.h"

#include "tenon/plugins/backend.h"

namespace tenon::cuda {
namespace {

using ffi::Error;

ffi::Library open_from_toolkit(const std::string& name) {
  const std::string major = std::to_string(CUDA_VERSION / 1000);
  return open_library(
      "lib" + name + ".so." + major,
      "it needs " + name + " of CUDA " + major +
          "; pip install \"tenon-runtime[cuda]\", or put its folder on LD_LIBRARY_PATH");
}

// Its version comes first, since an old one also lacks functions.
ffi::Library open_driver() {
  ffi::Library library = open_library("libcuda.so.1", "there is no NVIDIA driver");
  int version = 0;
  Function<decltype(cuDriverGetVersion)>(library, "cuDriverGetVersion").unchecked(&version);
  if (version / 1000 >= CUDA_VERSION / 1000) return library;
  throw Error("OSError", "the NVIDIA driver is for CUDA " + std::to_string(version / 1000) + "." +
                             std::to_string(version % 1000 / 10) + ", and it needs one for CUDA " +
                             std::to_string(CUDA_VERSION / 1000) +
                             ", which nvidia-smi shows as its CUDA Version");
}

[[noreturn]] void fail(const char* function, const std::string& reason, bool is_out_of_memory) {
  throw Error(is_out_of_memory ? "MemoryError" : "RuntimeError", function + (" failed: " + reason));
}

}  // namespace

ffi::Library open_library(const std::string& file, const std::string& advice) {
  try {
    return ffi::Library::open(file);
  } catch (const Error& error) {
    throw Error("OSError", advice + " (" + std::string(error.message()) + ")");
  }
}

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
  static const auto* const loaded = new Driver{open_driver()};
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
