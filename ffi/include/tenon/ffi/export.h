// Exports a packed function from a shared library, for Module to find:
//
//   TENON_EXPORT(add, [](int a, int b) { return a + b; });
//   TENON_EXPORT(saxpy, saxpy);
//
// Nothing runs when the library loads. In C, use TENON_EXPORT_CALL from tenon/ffi/c_api.h.
#pragma once

#include "tenon/ffi/function.h"

// What follows the name is passed to Function's constructor.
#define TENON_EXPORT(name, ...)                                                                  \
  TENON_VISIBLE int tenon_export_##name(TenonValue* tenon_result) {                              \
    try {                                                                                        \
      *tenon_result = ::tenon::ffi::Value(::tenon::ffi::Function(#name, __VA_ARGS__)).release(); \
      return 0;                                                                                  \
    } catch (...) {                                                                              \
      return ::tenon::ffi::fail_with_current_exception(tenon_result);                            \
    }                                                                                            \
  }                                                                                              \
  TENON_VISIBLE int tenon_export_##name(TenonValue* tenon_result)
