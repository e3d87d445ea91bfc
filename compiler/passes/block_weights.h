#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// A matrix [k, n] that is (levels - zero) * scale. Those two are float32 scalars or matrices, with
// one row for each `block` rows of levels or, if that is 1, one for them all.
struct BlockedMatrix {
  Value levels, scale, zero;
  int64_t block;
};

// x times that matrix as a `matmul_quantized`; or an empty Value if that cannot hold it.
Value product_with_blocks(Value x, const BlockedMatrix& weights);

}  // namespace tenon::compiler
