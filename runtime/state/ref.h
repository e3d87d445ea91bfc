#pragma once

#include <memory>
#include <span>

#include "compiler/ir/attributes.h"
#include "compiler/ir/constant.h"
#include "tenon/ffi/tensor.h"

namespace tenon::runtime {

class RefStorage;

// A mutable tensor in host memory that belongs to no session. Copies are the same ref. Threads may
// read it at once, but one that writes must have it alone.
class Ref {
 public:
  explicit Ref(ffi::TensorView initial);

  compiler::DType dtype() const;
  std::span<const int64_t> shape() const;
  // Both copy.
  ffi::Tensor read() const;
  void write(ffi::TensorView contents) const;

  const std::shared_ptr<RefStorage>& storage() const { return storage_; }
  bool operator==(const Ref&) const = default;

 private:
  std::shared_ptr<RefStorage> storage_;
};

}  // namespace tenon::runtime
