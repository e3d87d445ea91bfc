#pragma once

#include "tenon/sdk/packed_call.h"

namespace tenon::internal {

// The same function, for operands like these, but it is given tensors of its own, which it may
// keep. What it leaves in those that it writes is copied back.
ffi::Function with_owned_tensors(const ffi::Function& function,
                                 const std::vector<PackedOperand>& operands);

}  // namespace tenon::internal
