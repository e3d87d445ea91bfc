#include "ffi/src/c_callback.h"

#include <algorithm>
#include <cstring>

namespace tenon::ffi::detail {

CCallback::CCallback(Function function, const Declaration& declaration)
    : function_(std::move(function)),
      interface_(declaration),
      closure_(static_cast<ffi_closure*>(ffi_closure_alloc(sizeof(ffi_closure), &address_))) {
  if (closure_ && ffi_prep_closure_loc(closure_, interface_.cif(), enter, this, address_) == FFI_OK)
    return;
  if (closure_) ffi_closure_free(closure_);
  throw Error("OSError", "libffi cannot make a callback");
}

CCallback::~CCallback() { ffi_closure_free(closure_); }

void CCallback::rethrow_failure() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void CCallback::enter(ffi_cif* cif, void* result, void** arguments, void* self) noexcept {
  auto& callback = *static_cast<CCallback*>(self);
  if (cif->rtype != &ffi_type_void) {
    const bool is_record = cif->rtype->type == FFI_TYPE_STRUCT;
    std::memset(result, 0,
                is_record ? cif->rtype->size : std::max(cif->rtype->size, sizeof(ffi_arg)));
  }
  try {
    callback.rethrow_failure();
    callback.call(result, arguments);
  } catch (...) {
    const std::lock_guard lock(callback.mutex_);
    if (!callback.failure_) callback.failure_ = std::current_exception();
  }
}

void CCallback::call(void* result, void** arguments) {
  std::vector<Value> values;
  for (const CLayout& parameter : interface_.parameters)
    values.push_back(parameter.read(*arguments++));
  const Value returned = function_.apply(values);
  const Type& type = interface_.result.passed().type;
  if (type.tag == TENON_NONE) return;

  const std::lock_guard lock(mutex_);
  interface_.result.write(returned, result, "the result of a callback", kept_);
  if (returned.tag() >= TENON_FIRST_OBJECT) kept_.push_back(returned);
  // libffi takes a narrow integer as a whole register.
  if (type.tag == TENON_INT) *static_cast<ffi_sarg*>(result) = returned.as<int64_t>();
}

}  // namespace tenon::ffi::detail
