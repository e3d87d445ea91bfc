#include "runtime/state/ref.h"

#include "runtime/state/dense_storage.h"
#include "runtime/state/exchange.h"

namespace tenon::runtime {

Ref::Ref(ffi::TensorView initial) : storage_(std::make_shared<DenseStorage>(nullptr)) {
  write(initial);
}

compiler::DType Ref::dtype() const { return storage_->contents().dtype(); }
std::span<const int64_t> Ref::shape() const { return storage_->contents().shape(); }

ffi::Tensor Ref::read() const {
  Queues host({});
  return copy_out(storage_->contents(), host);
}

void Ref::write(ffi::TensorView contents) const {
  Queues host({});
  storage_->begin(nullptr);
  copy_in(*storage_, contents, host);
}

}  // namespace tenon::runtime
