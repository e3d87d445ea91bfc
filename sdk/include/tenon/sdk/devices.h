// Tensors in a device's memory.
//
// A run takes such a tensor without a copy if the model's backend is on that device. On CUDA, the
// work that fills it must have finished, or be on the legacy default stream. With
// Options::outputs_on_device a run gives such tensors too, and they are complete when it returns.
#pragma once

#include "tenon/sdk/types.h"

namespace tenon {

// A copy on the host of an output that lies on a device. A tensor on the host is returned as it is.
Tensor to_host(const Tensor& tensor);

}  // namespace tenon
