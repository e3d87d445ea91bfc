#include "tenon/sdk/devices.h"

#include "runtime/state/exchange.h"
#include "sdk/src/errors.h"

namespace tenon {

Tensor to_host(const Tensor& tensor) {
  if (!tensor || tensor.is_on_host()) return tensor;
  return internal::translated([&] { return runtime::fetch_device_output(tensor); });
}

}  // namespace tenon
