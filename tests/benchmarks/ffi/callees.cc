// The same three-argument functions, exported as plain C, through ffi and through apache-tvm-ffi.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "tenon/ffi/export.h"

extern "C" {

[[gnu::visibility("default")]] int64_t plain_scalars(int64_t a, int64_t b, int64_t c) {
  return a * b + c;
}

[[gnu::visibility("default")]] int64_t plain_tensors(DLTensor* a, DLTensor* b, DLTensor* c) {
  return a->shape[0] + b->shape[0] + c->shape[0];
}
}

namespace {

constexpr auto scalars = [](int64_t a, int64_t b, int64_t c) { return a * b + c; };
constexpr auto tensors = [](DLTensor* a, DLTensor* b, DLTensor* c) {
  return a->shape[0] + b->shape[0] + c->shape[0];
};

}  // namespace

TENON_EXPORT(scalars, scalars);
TENON_EXPORT(tensors, tensors);

TVM_FFI_DLL_EXPORT_TYPED_FUNC(scalars, scalars)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(tensors, tensors)
