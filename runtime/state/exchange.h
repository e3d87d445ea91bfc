// Between the caller's tensors and the runtime's values.
#pragma once

#include "runtime/state/ref_storage.h"
#include "tenon/ffi/tensor.h"

namespace tenon::runtime {

// A tensor that shares the buffer of a value on the host, which must have an owner.
ffi::Tensor hand_over(const RuntimeValue& value);

// A tensor on the host as a RuntimeValue that borrows it. If it is not dense and aligned, the
// RuntimeValue borrows a copy instead, which is added to `copies`.
void borrow(RuntimeValue& to, ffi::TensorView from, std::vector<ffi::Tensor>& copies);

void copy_in(RefStorage& storage, ffi::TensorView contents, Queues& queues);
// A dense copy on the host.
ffi::Tensor copy_out(const RuntimeValue& from, Queues& queues);

}  // namespace tenon::runtime
