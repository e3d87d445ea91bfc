// NVIDIA's libraries, loaded when first needed: on a machine without them the plugin can then say
// what is missing, and on one without a GPU it costs nothing to look at.
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif
// Its attention as one operation is from this version on.
#define TENON_HAS_CUDNN (CUDNN_VERSION >= 91300)

#include <memory>
#include <type_traits>

#include "tenon/ffi/library.h"

namespace tenon::cuda {

// Throws with the advice if it is not found.
ffi::Library open_library(const std::string& file, const std::string& advice);
void* find_function(const ffi::Library& library, const char* name);

// Each throws unless the status is success.
void check(CUresult status, const char* function);
void check(nvrtcResult status, const char* function);
void check(cublasStatus_t status, const char* function);
#if TENON_HAS_CUDNN
void check(cudnnStatus_t status, const char* function);
#endif

// A function whose status is checked at every call.
template <class Signature>
struct Function;
template <class Status, class... Parameters>
struct Function<Status(Parameters...)> {
  Function(const ffi::Library& library, const char* name)
      : unchecked(reinterpret_cast<Status (*)(Parameters...)>(find_function(library, name))),
        name(name) {}

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }

  Status (*unchecked)(Parameters...);
  const char* name;
};

// The headers rename many functions to their current versions, hence the second macro.
#define TENON_QUOTE(name) #name
#define TENON_FUNCTION_OF_LIBRARY(name) \
  Function<decltype(::name)> name { library, TENON_QUOTE(name) }

struct Driver {
  ffi::Library library;
  TENON_FUNCTION_OF_LIBRARY(cuCtxPopCurrent);
  TENON_FUNCTION_OF_LIBRARY(cuCtxPushCurrent);
  TENON_FUNCTION_OF_LIBRARY(cuDeviceGet);
  TENON_FUNCTION_OF_LIBRARY(cuDeviceGetAttribute);
  TENON_FUNCTION_OF_LIBRARY(cuDeviceGetCount);
  TENON_FUNCTION_OF_LIBRARY(cuDeviceGetName);
  TENON_FUNCTION_OF_LIBRARY(cuDevicePrimaryCtxRetain);
  TENON_FUNCTION_OF_LIBRARY(cuDeviceTotalMem);
  TENON_FUNCTION_OF_LIBRARY(cuEventCreate);
  TENON_FUNCTION_OF_LIBRARY(cuEventDestroy);
  TENON_FUNCTION_OF_LIBRARY(cuEventRecord);
  TENON_FUNCTION_OF_LIBRARY(cuGetErrorString);
  TENON_FUNCTION_OF_LIBRARY(cuGraphDestroy);
  TENON_FUNCTION_OF_LIBRARY(cuGraphExecDestroy);
  TENON_FUNCTION_OF_LIBRARY(cuGraphExecKernelNodeSetParams);
  TENON_FUNCTION_OF_LIBRARY(cuGraphInstantiateWithFlags);
  TENON_FUNCTION_OF_LIBRARY(cuGraphLaunch);
  TENON_FUNCTION_OF_LIBRARY(cuInit);
  TENON_FUNCTION_OF_LIBRARY(cuLaunchKernelEx);
  TENON_FUNCTION_OF_LIBRARY(cuMemAllocFromPoolAsync);
  TENON_FUNCTION_OF_LIBRARY(cuMemFreeAsync);
  TENON_FUNCTION_OF_LIBRARY(cuMemFreeHost);
  TENON_FUNCTION_OF_LIBRARY(cuMemHostAlloc);
  TENON_FUNCTION_OF_LIBRARY(cuMemPoolCreate);
  TENON_FUNCTION_OF_LIBRARY(cuMemPoolSetAttribute);
  TENON_FUNCTION_OF_LIBRARY(cuModuleGetFunction);
  TENON_FUNCTION_OF_LIBRARY(cuModuleLoadData);
  TENON_FUNCTION_OF_LIBRARY(cuModuleUnload);
  TENON_FUNCTION_OF_LIBRARY(cuStreamBeginCapture);
  TENON_FUNCTION_OF_LIBRARY(cuStreamCreate);
  TENON_FUNCTION_OF_LIBRARY(cuStreamDestroy);
  TENON_FUNCTION_OF_LIBRARY(cuStreamEndCapture);
  TENON_FUNCTION_OF_LIBRARY(cuStreamGetCaptureInfo_v3);
  TENON_FUNCTION_OF_LIBRARY(cuStreamSynchronize);
  TENON_FUNCTION_OF_LIBRARY(cuStreamWaitEvent);
};

struct Nvrtc {
  ffi::Library library;
  TENON_FUNCTION_OF_LIBRARY(nvrtcCompileProgram);
  TENON_FUNCTION_OF_LIBRARY(nvrtcCreateProgram);
  TENON_FUNCTION_OF_LIBRARY(nvrtcDestroyProgram);
  TENON_FUNCTION_OF_LIBRARY(nvrtcGetCUBIN);
  TENON_FUNCTION_OF_LIBRARY(nvrtcGetCUBINSize);
  TENON_FUNCTION_OF_LIBRARY(nvrtcGetProgramLog);
  TENON_FUNCTION_OF_LIBRARY(nvrtcGetProgramLogSize);
  TENON_FUNCTION_OF_LIBRARY(nvrtcVersion);
};

struct Lt {
  ffi::Library library;
  TENON_FUNCTION_OF_LIBRARY(cublasLtCreate);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmul);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulAlgoGetHeuristic);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulDescCreate);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulDescDestroy);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulDescSetAttribute);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulPreferenceCreate);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulPreferenceDestroy);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatmulPreferenceSetAttribute);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatrixLayoutCreate);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatrixLayoutDestroy);
  TENON_FUNCTION_OF_LIBRARY(cublasLtMatrixLayoutSetAttribute);
};

// These throw if the library is missing.
const Driver& driver();
const Nvrtc& nvrtc();
const Lt& lt();

// Where nothing may throw, a failure is only logged.
void warn_of(const std::exception& error) noexcept;

template <auto kLibrary, auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const noexcept try {
    (kLibrary().*kDestroy)(handle);
  } catch (const std::exception& error) {
    warn_of(error);
  }
};

// A handle, and the member of a library that destroys it.
template <class Handle, auto kDestroy, auto kLibrary = driver>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kLibrary, kDestroy>>;

}  // namespace tenon::cuda
