// Converts between Python's objects and packed values. It knows nothing else of Tenon, and uses
// only Python's stable ABI, so one build serves 3.11 and all later versions.
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <memory>

#include "tenon/ffi/function.h"

namespace tenon::python {

// Thrown when a Python exception is pending.
struct Pending {};

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

// Takes over a new reference from Python's API, which is null if the call failed.
inline Owned checked(PyObject* object) {
  if (!object) throw Pending();
  return Owned(object);
}

class HoldingLock {
 public:
  HoldingLock() : state_(PyGILState_Ensure()) {}
  ~HoldingLock() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Drops a reference, from any thread and at any time.
void release_anywhere(void* object);

// Python's side of a packed tensor, function or custom object.
struct Object {
  PyObject base;
  TenonValue value;
};

// What the package tells the bridge, once.
struct Hooks {
  PyTypeObject* object_type = nullptr;
  PyObject* classes =
      nullptr;  // {"tensor", "function" or a custom type's name: subclass of Object}
  PyTypeObject* tensor_type = nullptr;
  PyTypeObject* pointer_type = nullptr;
  PyObject* coerce = nullptr;      // From any other object to one that can cross.
  PyObject* make_error = nullptr;  // From a kind and a message to an exception.
};
inline Hooks hooks;

ffi::Value to_value(PyObject* object, int depth = 0);
Owned to_python(ffi::ValueView value);
Owned wrap(PyTypeObject* type, ffi::Value value);

// An exception that began in Python comes back as the very same object.
ffi::Error take_pending_exception();
void set_pending_exception(const ffi::Error& error);

// Shares the memory of a buffer. Null if DLPack cannot describe it.
ffi::Tensor tensor_of_buffer(PyObject* object);
ffi::Tensor tensor_of_capsule(PyObject* capsule);
Owned capsule_of(const ffi::Tensor& tensor, bool is_versioned, bool is_shared);

}  // namespace tenon::python
