#include "backends/opencl/program.h"

namespace tenon::opencl {
namespace {

constexpr const char* kPrelude = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_FLOAT64 1
#else
#define HAS_FLOAT64 0
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define THREAD ((int)get_local_id(0))
#define GROUP get_group_id(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define BEGIN() __local long exchange[256]
#define TEAM_REDUCE(Type, x, width, COMBINE)                                      \
  {                                                                               \
    __local Type* const all = (__local Type*)exchange;                            \
    all[THREAD] = x;                                                              \
    BARRIER();                                                                    \
    x = all[THREAD / width * width];                                              \
    for (int i = 1; i < width; ++i) x = COMBINE(x, all[THREAD / width * width + i]); \
    BARRIER();                                                                    \
  }

#define float_bits as_uint
#define bits_float as_float
#define double_bits as_ulong
#define bits_double as_double
FUNCTION float widen_f16(ushort x) { return vload_half(0, (const half*)&x); }
FUNCTION ushort narrow_f16(float x) {
  ushort narrow;
  vstore_half_rte(x, 0, (half*)&narrow);
  return narrow;
}
)";

std::string build_log(cl_program program, cl_device_id device) {
  size_t size = 0;
  check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size),
        "clGetProgramBuildInfo");
  std::string log(size, '\0');
  check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr),
        "clGetProgramBuildInfo");
  return log;
}

}  // namespace

Program::Program(cl_context context, cl_device_id device, const std::string& options,
                 const std::string& source, int kernel_count) {
  if (kernel_count == 0) return;
  const char* texts[] = {kPrelude, source.c_str()};
  program_.reset(
      create("clCreateProgramWithSource", clCreateProgramWithSource, context, 2, texts, nullptr));
  const cl_int status =
      clBuildProgram(program_.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw ffi::Error("RuntimeError",
                     "OpenCL cannot compile a kernel:\n" + build_log(program_.get(), device));
  }
  check(status, "clBuildProgram");
  for (int i = 0; i < kernel_count; ++i) {
    kernels_.emplace_back(
        create("clCreateKernel", clCreateKernel, program_.get(), gpu::kernel_name(i).c_str()));
  }
}

void Program::launch(cl_command_queue queue, const gpu::Dispatch& dispatch,
                     std::span<const uint64_t> words) const {
  static_assert(sizeof(cl_mem) == sizeof(uint64_t));
  const std::lock_guard lock(mutex_);
  const cl_kernel kernel = kernels_[dispatch.kernel].get();
  for (uint32_t i = 0; i < dispatch.word_count; ++i) {
    check(clSetKernelArg(kernel, i, sizeof(uint64_t), &words[dispatch.first_word + i]),
          "clSetKernelArg");
  }
  const size_t group = gpu::kGroupSize, threads = dispatch.groups * group;
  check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &threads, &group, 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
}

}  // namespace tenon::opencl
