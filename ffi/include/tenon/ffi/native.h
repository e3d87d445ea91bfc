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
//   R (*name)(...)                  void*, or a function, which C may call until the call returns
//   any other pointer               void*
//   a struct that is defined here   a map of its fields; as an argument, also an array of them
//
// If a callback fails, it returns zero from then on, and the call fails with its error. Unions,
// bit-fields, packed structs, complex numbers, 16-bit floats and `...` are refused.
Function native_function(const Library& library, std::string_view declaration);

// The same for a function whose address is known.
Function native_function(void* address, std::string_view declaration);

}  // namespace tenon::ffi
