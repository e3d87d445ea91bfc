// Any OpenCL 1.2 device: the shared kernels, and products through CLBlast.
#include "backends/gpu/backend.h"
#include "backends/opencl/device.h"

namespace tenon::opencl {
namespace {

struct Backend : gpu::Backend {
  static plugins::Description describe() { return {"opencl", "1.0.0"}; }
  static std::vector<plugins::Device> devices() { return list_devices(); }

  Backend(int device, const plugins::Options&) : gpu::Backend(open_device(device)) {}
};

}  // namespace
}  // namespace tenon::opencl

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of<tenon::opencl::Backend>(host);
}
