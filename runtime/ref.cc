#include "runtime/ref.h"

#include "runtime/boundary.h"

namespace tenon::runtime {

Ref::Ref(ffi::TensorView initial) : cell_(std::make_shared<Cell>(nullptr)) { write(initial); }

compiler::DType Ref::dtype() const { return cell_->contents().dtype(); }
std::span<const int64_t> Ref::shape() const { return cell_->contents().shape(); }

ffi::Tensor Ref::read() const {
  Queues host({});
  return copy_out(cell_->contents(), host);
}

void Ref::write(ffi::TensorView contents) const {
  Queues host({});
  cell_->begin(nullptr);
  copy_in(*cell_, contents, host);
}

}  // namespace tenon::runtime
