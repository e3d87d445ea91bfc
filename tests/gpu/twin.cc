// The CUDA backend as far as it can go without a GPU. Each program is compiled by NVRTC for two
// architectures, and then run by OpenCL.
#include "backends/cuda/compiler.h"
#include "backends/gpu/backend.h"
#include "backends/opencl/device.h"

namespace tenon::gpu {
namespace {

class Twin : public Device {
 public:
  explicit Twin(int number) : runner_(opencl::open_device(number)) {}

  std::shared_ptr<const Program> compile(const std::string& source, int kernel_count) override {
    for (const int architecture : {80, 90}) {
      const std::string cubin = cuda::compile_cubin(source, architecture);
      for (int i = 0; i < kernel_count; ++i) {
        if (cubin.find(".text." + kernel_name(i) + '\0') == std::string::npos) {
          throw ffi::Error("RuntimeError", "the cubin lacks " + kernel_name(i));
        }
      }
    }
    return runner_->compile(source, kernel_count);
  }

  Abilities abilities() const override { return runner_->abilities(); }
  void* allocate(uint64_t bytes) override { return runner_->allocate(bytes); }
  void release(void* buffer) noexcept override { runner_->release(buffer); }
  std::unique_ptr<Queue> create_queue() override { return runner_->create_queue(); }

 private:
  const std::unique_ptr<Device> runner_;
};

struct TwinBackend : Backend {
  static plugins::Description describe() { return {"twin"}; }
  static std::vector<plugins::Device> devices() { return opencl::list_devices(); }

  TwinBackend(int device, const plugins::Options&) : Backend(std::make_unique<Twin>(device)) {}
};

}  // namespace
}  // namespace tenon::gpu

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of<tenon::gpu::TwinBackend>(host);
}
