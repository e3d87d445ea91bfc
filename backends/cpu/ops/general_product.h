#pragma once

#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {

// A `matmul` of float64 or of integers. It has no epilogue.
void lower_general_product(Lowering& lowering, const Node& node);

}  // namespace tenon::cpu
