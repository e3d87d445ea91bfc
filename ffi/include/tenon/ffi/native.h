// Plain C functions as packed functions, through libffi. This is the target //ffi:native.
//
//   Function cos = native_function(Library::open("libm.so.6"), "double cos(double x);");
#pragma once

#include <string_view>

#include "tenon/ffi/function.h"
#include "tenon/ffi/library.h"

namespace tenon::ffi {

// `declaration` is one prototype as a header or a manual has it, after any typedefs that it needs.
// It is trusted: nothing can check it against the library. The signature follows from it:
//
//   bool, integers, float, double   themselves; also <stdint.h>'s, size_t and the like
//   enum NAME                       int32
//   long double                     float64, converted
//   const char*                     a string, or none for null
//   T*, const T*, T name[]          a pointer to T, none for null, or a dense tensor of T
//   any other pointer               void*
//
// Structs by value, complex numbers and `...` are refused.
Function native_function(const Library& library, std::string_view declaration);

// The same for a function whose address is known.
Function native_function(void* address, std::string_view declaration);

}  // namespace tenon::ffi
