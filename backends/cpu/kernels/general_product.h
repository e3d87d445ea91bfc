// Products of float64 and of wide integers, which Eigen does.
#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace tenon::cpu {

void multiply_general(Element element, Lines c, Lines a, Lines b, int64_t rows, int64_t columns,
                      int64_t depth);

}  // namespace tenon::cpu
