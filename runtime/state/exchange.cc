#include "runtime/state/exchange.h"

#include <algorithm>

namespace tenon::runtime {

ffi::Tensor hand_over(const RuntimeValue& value) {
  return ffi::Tensor::wrap(value.tensor, new Buffer(value.owner),
                           [](void* owner) { delete static_cast<Buffer*>(owner); });
}

void borrow(RuntimeValue& to, ffi::TensorView from, std::vector<ffi::Tensor>& copies) {
  const compiler::DType dtype = from.dl_tensor().dtype;
  const bool is_aligned = (reinterpret_cast<uintptr_t>(from.data()) & (size_of(dtype) - 1)) == 0;
  if (!from.is_on_host() || !from.is_dense() || !is_aligned)
    from = copies.emplace_back(ffi::Tensor::copy_of(from));
  if (to.dtype() != dtype || !std::ranges::equal(to.shape(), from.shape()))
    to = RuntimeValue(dtype, from.shape());
  to.place(from.data(), 0, nullptr);
}

void copy_in(RefStorage& storage, ffi::TensorView contents, Queues& queues) {
  std::vector<ffi::Tensor> copies;
  RuntimeValue borrowed;
  borrow(borrowed, contents, copies);
  storage.assign(borrowed, queues);
}

ffi::Tensor copy_out(const RuntimeValue& from, Queues& queues) {
  return hand_over(queues.clone(from, nullptr));
}

}  // namespace tenon::runtime
