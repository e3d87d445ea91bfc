// OpenCL 1.2, with its statuses checked and its objects owned.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

#include "tenon/ffi/error.h"

namespace tenon::opencl {

inline void check(cl_int status, const char* function) {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE ||
      status == CL_OUT_OF_HOST_MEMORY) {
    throw ffi::Error("MemoryError", std::string("the OpenCL device has too little memory for ") +
                                        function + "; use smaller inputs, or the backend \"cpu\"");
  }
  throw ffi::Error("RuntimeError",
                   function + (" failed with OpenCL status " + std::to_string(status)));
}

template <auto kRelease>
struct Release {
  void operator()(auto* handle) const noexcept { kRelease(handle); }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<kRelease>>;

// Calls a function whose last argument takes its status.
template <class Function, class... Arguments>
auto create(const char* name, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto handle = function(arguments..., &status);
  check(status, name);
  return handle;
}

}  // namespace tenon::opencl
