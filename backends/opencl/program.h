#pragma once

#include <mutex>
#include <span>

#include "backends/gpu/device.h"
#include "backends/opencl/api.h"

namespace tenon::opencl {

class Program : public gpu::Program {
 public:
  Program(cl_context context, cl_device_id device, const std::string& options,
          const std::string& source, int kernel_count);

  void launch(cl_command_queue queue, const gpu::Dispatch& dispatch,
              std::span<const uint64_t> words) const;

 private:
  Owned<cl_program, clReleaseProgram> program_;
  std::vector<Owned<cl_kernel, clReleaseKernel>> kernels_;
  mutable std::mutex mutex_;  // A kernel holds its arguments, and sessions share it.
};

}  // namespace tenon::opencl
