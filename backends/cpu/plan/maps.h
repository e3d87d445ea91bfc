// Finds the kernel of an elementwise operation.
#pragma once

#include <string_view>

#include "backends/cpu/kernels/kernels.h"
#include "tenon/ffi/dtype.h"

namespace tenon::cpu {

// The fastest kernel; or null. `operand` is the last one.
const Map* find_map(const Kernels& kernels, std::string_view op, ffi::DType operand,
                    ffi::DType result);

// A plain loop, which takes any steps and goes in order, so the result may fold into one element.
const Map* find_plain_map(std::string_view op, ffi::DType operand, ffi::DType result);

}  // namespace tenon::cpu
