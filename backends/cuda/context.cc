#include "backends/cuda/context.h"

#include <map>

#include "backends/cuda/compiler.h"

namespace tenon::cuda {
namespace {

// The pool gives back to the driver what it has beyond this and does not use.
constexpr cuuint64_t kKeptBytes = uint64_t{1} << 30;

constexpr const char* kRowCopies = R"(
#define COPY_ROWS(name, Word)                                                                 \
  KERNEL name(char* to, const char* from, long to_pitch, long from_pitch, long words,         \
              long count) {                                                                   \
    BEGIN();                                                                                  \
    const long i = (long)GROUP * 256 + THREAD, row = i / words, word = i % words;             \
    if (i < count) ((Word*)(to + row * to_pitch))[word] = ((Word*)(from + row * from_pitch))[word]; \
  }
COPY_ROWS(kernel0, uint4)
COPY_ROWS(kernel1, uint)
COPY_ROWS(kernel2, uchar)
)";

}  // namespace

Current::Current(const Context& context) { driver().cuCtxPushCurrent(context.handle()); }

Current::~Current() {
  try {
    driver().cuCtxPopCurrent(nullptr);
  } catch (const std::exception& error) {
    warn_of(error);
  }
}

Module::Module(const Context& context, const std::string& source, int kernel_count)
    : context_(context), kernels_(kernel_count) {
  if (kernel_count == 0) return;
  const std::string cubin = compile_cubin(source, context.architecture());
  const Current current(context);
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, cubin.data());
  module_.reset(module);
  for (int i = 0; i < kernel_count; ++i) {
    driver().cuModuleGetFunction(&kernels_[i], module, gpu::kernel_name(i).c_str());
  }
}

Module::~Module() {
  try {
    const Current current(context_);
    module_.reset();
  } catch (const std::exception& error) {
    warn_of(error);
  }
}

Context& Context::of(int ordinal) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<int, Context*>;
  const std::lock_guard lock(mutex);
  Context*& context = (*contexts)[ordinal];
  if (!context) context = new Context(ordinal);
  return *context;
}

Context::Context(int ordinal) {
  CUdevice device = 0;
  int major = 0, minor = 0;
  driver().cuDeviceGet(&device, ordinal);
  driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  architecture_ = major * 10 + minor;
  driver().cuDeviceTotalMem(&capacity_, device);
  driver().cuDevicePrimaryCtxRetain(&context_, device);

  const Current current(*this);
  row_copies_ = std::make_unique<Module>(*this, kRowCopies, 3);
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
  driver().cuMemPoolCreate(&pool_, &properties);
  cuuint64_t kept = kKeptBytes;
  driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
  driver().cuStreamCreate(&pool_stream_, CU_STREAM_NON_BLOCKING);
  lt().cublasLtCreate(&blas_);
}

void* Context::allocate(uint64_t bytes) {
  const Current current(*this);
  CUdeviceptr buffer = 0;
  // The pool would take all the memory that there is before it gave up on more than that.
  const CUresult status = bytes > capacity_
                              ? CUDA_ERROR_OUT_OF_MEMORY
                              : driver().cuMemAllocFromPoolAsync.unchecked(
                                    &buffer, std::max<uint64_t>(bytes, 1), pool_, pool_stream_);
  driver().cuStreamSynchronize(pool_stream_);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    throw ffi::Error("MemoryError", "the GPU has no room for " + std::to_string(bytes) +
                                        " more bytes, of " + std::to_string(capacity_) +
                                        " in all; use smaller inputs, or the backend \"cpu\"");
  }
  check(status, "cuMemAllocFromPoolAsync");
  return reinterpret_cast<void*>(buffer);
}

void Context::release(void* buffer) noexcept try {
  const Current current(*this);
  driver().cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(buffer), pool_stream_);
  driver().cuStreamSynchronize(pool_stream_);
} catch (const std::exception& error) {
  warn_of(error);
}

}  // namespace tenon::cuda
