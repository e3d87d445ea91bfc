#pragma once

#include "backends/gpu/device.h"
#include "backends/opencl/api.h"

namespace tenon::opencl {

std::unique_ptr<gpu::Queue> make_queue(cl_context context, cl_device_id device);

}  // namespace tenon::opencl
