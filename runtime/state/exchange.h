// Between the caller's tensors and the runtime's values.
#pragma once

#include "runtime/state/ref_storage.h"
#include "tenon/ffi/tensor.h"

namespace tenon::runtime {

// Of a caller's tensor that is strided or misaligned.
struct DenseCopy {
  Expense expense;
  ffi::Tensor tensor;
};

// A tensor that shares the buffer of a value on the host, which must have an owner.
ffi::Tensor hand_over(const RuntimeValue& value);

// The same for a value on the queue's device.
ffi::Tensor hand_over(const RuntimeValue& value, const Queue& queue);
// Whether the tensor lies in a buffer that was handed over so, and is still held.
bool is_device_output(ffi::TensorView tensor);
// A dense copy on the host of such a tensor. Throws for any other.
ffi::Tensor fetch_device_output(ffi::TensorView tensor);

// A tensor on the host, or on a device that has one of the queues, as a RuntimeValue that borrows
// it. If it is not dense and aligned the RuntimeValue has a copy: on the host, one that is added to
// `copies`.
void borrow(RuntimeValue& to, ffi::TensorView from, Queues& queues, std::vector<DenseCopy>& copies);

void copy_in(RefStorage& storage, ffi::TensorView contents, Queues& queues);
// A dense copy on the host.
ffi::Tensor copy_out(const RuntimeValue& from, Queues& queues);

}  // namespace tenon::runtime
