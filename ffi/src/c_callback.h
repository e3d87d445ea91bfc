// A packed function as a C function pointer, which is valid for as long as this lives.
#pragma once

#include <exception>
#include <mutex>

#include "ffi/src/c_layout.h"
#include "tenon/ffi/function.h"

namespace tenon::ffi::detail {

// C cannot be unwound through. So a call that fails returns zero, as do all later ones without
// calling the function, and the failure waits for `rethrow_failure`.
class CCallback {
 public:
  CCallback(Function function, const Declaration& declaration);
  CCallback(const CCallback&) = delete;
  ~CCallback();

  void* address() const { return address_; }
  void rethrow_failure() const;

 private:
  static void enter(ffi_cif*, void* result, void** arguments, void* self) noexcept;
  void call(void* result, void** arguments);

  Function function_;
  CInterface interface_;
  void* address_ = nullptr;
  ffi_closure* closure_;

  mutable std::mutex mutex_;  // C may call from any thread.
  std::exception_ptr failure_;
  std::vector<Value> kept_;  // What results point into.
};

}  // namespace tenon::ffi::detail
