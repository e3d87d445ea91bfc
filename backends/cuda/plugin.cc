// NVIDIA GPUs: the shared kernels through NVRTC, and products through cuBLASLt.
#include "backends/cuda/networks.h"
#include "backends/cuda/queue.h"
#include "backends/gpu/backend.h"

namespace tenon::cuda {
namespace {

// How products of float32 are computed. Their sums, and all other work, stay float32.
struct Precision {
  std::string_view name;
  cublasComputeType_t math;
  ffi::DType weight_dtype;
};

constexpr Precision kPrecisions[] = {
    {"f32", CUBLAS_COMPUTE_32F, ffi::float32},
    {"tf32", CUBLAS_COMPUTE_32F_FAST_TF32, ffi::float32},
    {"f16", CUBLAS_COMPUTE_32F_FAST_16F, ffi::float16},
    {"bf16", CUBLAS_COMPUTE_32F_FAST_16BF, ffi::bfloat16},
};

// A precision is a permission, so one that the device lacks gives float32.
Precision choose_precision(const std::string& name, int architecture) {
  for (const Precision& precision : kPrecisions) {
    if (precision.name == name && (architecture >= 80 || name == "f16")) return precision;
  }
  return kPrecisions[0];
}

class Device : public gpu::Device {
 public:
  Device(int ordinal, const plugins::Options& options)
      : context_(Context::of(ordinal)),
        precision_(choose_precision(options.get("precision"), context_.architecture())),
        uses_cudnn_(options.get("cudnn") == "1") {
    if (uses_cudnn_) require_cudnn();
  }

  gpu::Abilities abilities() const override {
    gpu::Abilities abilities{.gemm_dtypes = {ffi::float16, ffi::float32, ffi::float64},
                             .has_gemm_epilogue = true,
                             .weight_dtype = precision_.weight_dtype,
                             .has_network_library = uses_cudnn_};
    if (context_.architecture() >= 80) abilities.gemm_dtypes.push_back(ffi::bfloat16);
    return abilities;
  }

  std::shared_ptr<const gpu::Program> compile(const std::string& source,
                                              int kernel_count) override {
    return std::make_shared<Module>(context_, source, kernel_count);
  }

  void* allocate(uint64_t bytes) override { return context_.allocate(bytes); }
  void release(void* buffer) noexcept override { context_.release(buffer); }
  std::unique_ptr<gpu::Queue> create_queue() override {
    return make_queue(context_, precision_.math);
  }

 private:
  Context& context_;
  const Precision precision_;
  const bool uses_cudnn_;
};

struct Backend : gpu::Backend {
  static plugins::Description describe() { return {"cuda", "1.1.0"}; }

  static std::vector<plugins::Device> devices() {
    int count = 0;
    driver().cuInit(0);
    driver().cuDeviceGetCount(&count);
    // Without these there is no use for a device, and the host should take the CPU.
    nvrtc();
    lt();
    std::vector<plugins::Device> devices;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      CUdevice device = 0;
      char name[256] = "";
      int major = 0, minor = 0, has_pools = 0;
      driver().cuDeviceGet(&device, ordinal);
      driver().cuDeviceGetName(name, sizeof name, device);
      driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
      driver().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
      driver().cuDeviceGetAttribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
      const bool is_supported = has_pools && major * 10 + minor >= 75;
      devices.push_back(
          {name, is_supported ? 300 : 0, {kDLCUDA, ordinal}, /*shares_tensors=*/true});
    }
    return devices;
  }

  Backend(int device, const plugins::Options& options)
      : gpu::Backend(std::make_unique<Device>(device, options)) {}
};

}  // namespace
}  // namespace tenon::cuda

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of<tenon::cuda::Backend>(host);
}
