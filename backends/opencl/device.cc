#include "backends/opencl/device.h"

#include <array>
#include <map>

#include "backends/opencl/program.h"
#include "backends/opencl/queue.h"

namespace tenon::opencl {
namespace {

template <class Value>
Value property(cl_device_id device, cl_device_info name) {
  Value value{};
  check(clGetDeviceInfo(device, name, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

std::vector<cl_device_id> find_devices() {
  // With no platform, the loader's status is an error from an extension.
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    throw ffi::Error("OSError", "there is no OpenCL driver");
  }
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  std::vector<cl_device_id> devices;
  for (const cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &*(devices.end() - count), nullptr),
          "clGetDeviceIDs");
  }
  std::erase_if(devices, [](cl_device_id device) {
    return property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < gpu::kGroupSize;
  });
  return devices;
}

const std::vector<cl_device_id>& all_devices() {
  static const auto* const devices = new std::vector(find_devices());
  return *devices;
}

// One for each device, for good: CLBlast keeps its compiled kernels by context.
cl_context context_of(cl_device_id device) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<cl_device_id, cl_context>;
  const std::lock_guard lock(mutex);
  cl_context& context = (*contexts)[device];
  if (!context)
    context = create("clCreateContext", clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  return context;
}

class Device : public gpu::Device {
 public:
  explicit Device(cl_device_id device) : device_(device), context_(context_of(device)) {}

  gpu::Abilities abilities() const override {
    if (property<cl_device_fp_config>(device_, CL_DEVICE_DOUBLE_FP_CONFIG) == 0) {
      return {.has_float64 = false, .gemm_dtypes = {ffi::float32}};
    }
    return {.gemm_dtypes = {ffi::float32, ffi::float64}};
  }

  std::shared_ptr<const gpu::Program> compile(const std::string& source,
                                              int kernel_count) override {
    const bool can_round = property<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) &
                           CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    const char* options = can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    return std::make_shared<Program>(context_, device_, options, source, kernel_count);
  }

  void* allocate(uint64_t bytes) override {
    return create("clCreateBuffer", clCreateBuffer, context_, CL_MEM_READ_WRITE,
                  std::max<uint64_t>(bytes, 1), nullptr);
  }
  void release(void* buffer) noexcept override { clReleaseMemObject(static_cast<cl_mem>(buffer)); }
  std::unique_ptr<gpu::Queue> create_queue() override { return make_queue(context_, device_); }

 private:
  const cl_device_id device_;
  const cl_context context_;
};

}  // namespace

// Only a GPU with memory of its own is likely to beat the backend "cpu".
std::vector<plugins::Device> list_devices() {
  std::vector<plugins::Device> devices;
  for (const cl_device_id device : all_devices()) {
    const bool is_discrete =
        property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU &&
        !property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY);
    devices.push_back({property<std::array<char, 1024>>(device, CL_DEVICE_NAME).data(),
                       is_discrete ? 200 : 0,
                       {kDLOpenCL, static_cast<int>(devices.size())},
                       /*shares_tensors=*/true});
  }
  return devices;
}

std::unique_ptr<gpu::Device> open_device(int number) {
  return std::make_unique<Device>(all_devices().at(number));
}

}  // namespace tenon::opencl
