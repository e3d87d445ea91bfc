#pragma once

#include <cstdint>
#include <string>

#include "tenon/ffi/tensor.h"

namespace tenon::formats {

// The first `limit` values in row-major order, whatever the dtype and strides: "[1, 2.5, nan,
// ...]", or "7" for a scalar. A value has the fewest digits that tell it from its dtype's other
// values.
std::string preview(ffi::TensorView tensor, int64_t limit = 8);

}  // namespace tenon::formats
