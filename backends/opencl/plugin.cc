// Any OpenCL 1.2 device: the shared kernels, and products through CLBlast.
#include <unistd.h>

#include <algorithm>

#include "backends/gpu/backend.h"
#include "backends/opencl/device.h"

namespace tenon::opencl {
namespace {

struct Backend : gpu::Backend {
  static plugins::Description describe() { return {"opencl", "1.1.0"}; }
  static std::vector<plugins::Device> devices() { return list_devices(); }

  Backend(int device, const plugins::Options&) : gpu::Backend(open_device(device)) {}
};

// Only a GPU has a score, and its driver reaches it through one of these.
bool may_have_gpu() {
  constexpr const char* kDeviceFiles[] = {"/dev/dri", "/dev/dxg", "/dev/kfd", "/dev/nvidiactl"};
  return std::ranges::any_of(kDeviceFiles,
                             [](const char* path) { return access(path, F_OK) == 0; });
}

}  // namespace
}  // namespace tenon::opencl

// A driver for CPUs brings a whole compiler into the process, which a model on `cpu` need not pay
// for.
const TenonPlugin* tenon_plugin(const TenonHost* host) {
  const bool wants_gpu =
      TENON_HAS(TenonHost, host, wants_only_scored_devices) && host->wants_only_scored_devices;
  if (wants_gpu && !tenon::opencl::may_have_gpu()) return nullptr;
  return tenon::plugins::plugin_of<tenon::opencl::Backend>(host);
}
