// The part of tvm-ffi's stable C ABI, of version 0.1, that calling a module needs.
#pragma once

#include "tenon/ffi/library.h"

namespace tenon::ffi::tvm {

enum Tag : int32_t {
  kNone = 0,
  kInt = 1,
  kBool = 2,
  kFloat = 3,
  kPointer = 4,
  kDType = 5,
  kDevice = 6,
  kTensorView = 7,
  kCString = 8,
  kBytesView = 9,
  kShortString = 11,
  kShortBytes = 12,
  kFirstObject = 64,
  kString = 65,
  kBytes = 66,
  kFunction = 68,
  kShape = 69,
  kTensor = 70,
  kArray = 71,
};

// Each object's own fields follow this.
struct Header {
  uint64_t references;
  int32_t tag;
  uint32_t padding;
  void (*deleter)(void*, int);
};

struct Any {
  int32_t tag = kNone;
  uint32_t short_size = 0;
  union {
    int64_t integer = 0;
    double real;
    const void* pointer;
    Header* object;
    DLDataType dtype;
    DLDevice device;
    char letters[8];
  };
};

// How the fields of a string, a shape and an array begin.
template <class T>
struct Items {
  const T* data;
  size_t size;
};

struct ErrorFields {
  Items<char> kind, message;
};

template <class Fields>
const Fields& fields_of(const Header* object) {
  return *reinterpret_cast<const Fields*>(object + 1);
}

using Call = int(void* self, const Any* arguments, int32_t count, Any* result);

// Those that return an int give 0, or leave an error with the thread. All are null for a module
// that does not use tvm-ffi's library.
struct Runtime {
  explicit Runtime(const Library& module) {
    const auto find = [&]<class F>(F*& function, const char* name) {
      function = module.find<F>(name);
      if (!function) function = reinterpret_cast<F*>(dlsym(RTLD_DEFAULT, name));
    };
    find(retain, "TVMFFIObjectIncRef");
    find(release, "TVMFFIObjectDecRef");
    find(take_error, "TVMFFIErrorMoveFromRaised");
    find(raise, "TVMFFIErrorSetRaisedFromCStr");
    find(make_string, "TVMFFIStringFromByteArray");
    find(make_bytes, "TVMFFIBytesFromByteArray");
    find(import_tensor, "TVMFFITensorFromDLPackVersioned");
    find(export_tensor, "TVMFFITensorToDLPackVersioned");
    find(make_function, "TVMFFIFunctionCreate");
    find(find_function, "TVMFFIFunctionGetGlobal");
    find(call, "TVMFFIFunctionCall");
  }

  int (*retain)(Header*) = nullptr;
  int (*release)(Header*) = nullptr;
  void (*take_error)(Header**) = nullptr;
  void (*raise)(const char* kind, const char* message) = nullptr;
  int (*make_string)(const Items<char>*, Any*) = nullptr;
  int (*make_bytes)(const Items<char>*, Any*) = nullptr;
  int (*import_tensor)(DLManagedTensorVersioned*, int32_t alignment, int32_t is_dense,
                       Header**) = nullptr;
  int (*export_tensor)(Header*, DLManagedTensorVersioned**) = nullptr;
  int (*make_function)(void* self, Call*, void (*deleter)(void*), Header**) = nullptr;
  int (*find_function)(const Items<char>* name, Header**) = nullptr;
  Call* call = nullptr;
};

}  // namespace tenon::ffi::tvm
