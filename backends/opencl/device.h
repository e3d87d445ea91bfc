#pragma once

#include "backends/gpu/device.h"
#include "tenon/plugins/backend.h"

namespace tenon::opencl {

std::vector<plugins::Device> list_devices();
std::unique_ptr<gpu::Device> open_device(int number);

}  // namespace tenon::opencl
