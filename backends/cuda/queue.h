#pragma once

#include "backends/cuda/context.h"

namespace tenon::cuda {

std::unique_ptr<gpu::Queue> make_queue(Context& context, cublasComputeType_t float32_math);

}  // namespace tenon::cuda
