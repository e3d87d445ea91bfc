// The functions of a module that was built for tvm-ffi, as packed functions. This is the target
// //ffi:tvm. It links nothing of tvm-ffi: it uses the copy that the module itself needs.
//
//   auto kernels = tvm_functions(Library::open("./add_one.so"));
//   kernels.at("add_one")(x, y);
#pragma once

#include <map>
#include <string>

#include "tenon/ffi/function.h"
#include "tenon/ffi/library.h"

namespace tenon::ffi {

// By name; empty if the library exports none. Numbers, strings, dtypes, devices, pointers, arrays
// and functions cross in both directions, and tensors do so without a copy. A map crosses only as
// an argument. Any other object comes back opaque, and may be passed in again. An error keeps its
// kind and its message.
std::map<std::string, Function> tvm_functions(const Library& library);

}  // namespace tenon::ffi
