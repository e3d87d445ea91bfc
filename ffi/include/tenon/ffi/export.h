// Exports packed functions from a shared library, for Module to find:
//
//   TENON_MODULE({"add", [](int a, int b) { return a + b; }},
//                {"saxpy", saxpy});
//
// Nothing runs when the library loads. In C, use TENON_MODULE_OF_CALLS from tenon/ffi/c_api.h.
#pragma once

#include <initializer_list>
#include <vector>

#include "tenon/ffi/containers.h"
#include "tenon/ffi/function.h"

namespace tenon::ffi::detail {

inline Value module_table(std::initializer_list<Function> functions) {
  std::vector<Map::Entry> entries;
  for (const Function& function : functions) entries.emplace_back(function.name(), function);
  return Map(entries);
}

}  // namespace tenon::ffi::detail

// The table of all of a module's functions. Each entry is a Function, or its constructor's
// arguments in braces.
#define TENON_MODULE(...)                                                          \
  TENON_VISIBLE int tenon_module(TenonValue* tenon_result) {                       \
    try {                                                                          \
      *tenon_result = ::tenon::ffi::detail::module_table({__VA_ARGS__}).release(); \
      return 0;                                                                    \
    } catch (...) {                                                                \
      return ::tenon::ffi::fail_with_current_exception(tenon_result);              \
    }                                                                              \
  }                                                                                \
  TENON_VISIBLE int tenon_module(TenonValue* tenon_result)

// One function as a symbol of its own, as in TENON_EXPORT(saxpy, saxpy). Module looks for these
// only in a library that has no table. What follows the name is passed to Function's constructor.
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
