// The extension module tenon._bridge. _bridge.pyi describes it.
#include "tenon/ffi/module.h"

#include <unistd.h>

#include "python/bridge/bridge.h"
#include "tenon/ffi/containers.h"
#include "tenon/ffi/native.h"
#include "tenon/ffi/tvm.h"

namespace tenon::python {
namespace {

// Runs `action`, and turns its failure into a pending exception.
template <class Action>
PyObject* guarded(Action action) {
  try {
    try {
      return action().release();
    } catch (const Pending&) {
      throw;
    } catch (...) {
      TenonValue error;
      ffi::fail_with_current_exception(&error);
      set_pending_exception(ffi::Error::adopt(error));
    }
  } catch (const Pending&) {
  }
  return nullptr;
}

const TenonValue& value_in(PyObject* self) { return reinterpret_cast<Object*>(self)->value; }

PyObject* make_object(PyTypeObject* type, PyObject* arguments, PyObject*) {
  PyObject* source;
  if (!PyArg_ParseTuple(arguments, "O", &source)) return nullptr;
  return guarded([&] { return wrap(type, to_value(source)); });
}

void destroy_object(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  tenon_value_release(&reinterpret_cast<Object*>(self)->value);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DecRef(reinterpret_cast<PyObject*>(type));
}

ffi::Result<> call_unlocked(const ffi::Function& function, ffi::Arguments arguments) {
  if (!Py_IsInitialized()) return function.try_apply(arguments);
  PyThreadState* const thread = PyEval_SaveThread();
  ffi::Result<> result = function.try_apply(arguments);
  // A daemon thread that has outlived Python would be unwound through frames that forbid it.
  while (!Py_IsInitialized()) pause();
  PyEval_RestoreThread(thread);
  return result;
}

PyObject* call_function(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    if (keywords && PyDict_Size(keywords) > 0) {
      throw ffi::Error("TypeError", "a packed function takes no keyword arguments");
    }
    std::vector<ffi::Value> values(PyTuple_Size(arguments));
    for (size_t i = 0; i < values.size(); ++i) values[i] = to_value(PyTuple_GetItem(arguments, i));
    const ffi::Result<> result =
        call_unlocked(ffi::ValueView(value_in(self)).as<ffi::Function>(), values);
    if (result) return to_python(result.value());
    set_pending_exception(result.error());
    return Owned();
  });
}

PyObject* configure(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "O!OO", &PyDict_Type, &hooks.classes, &hooks.coerce,
                        &hooks.make_error)) {
    return nullptr;
  }
  Py_IncRef(arguments);  // The hooks live for good.
  PyObject* const tensor = PyDict_GetItemString(hooks.classes, "tensor");
  hooks.tensor_type = tensor ? reinterpret_cast<PyTypeObject*>(tensor) : hooks.object_type;
  Py_RETURN_NONE;
}

PyObject* load_module(PyObject*, PyObject* path) {
  return guarded([&] {
    const auto module = ffi::Module::load(to_value(path).as<std::string>());
    std::map<std::string, ffi::Function> functions = ffi::tvm_functions(module.library());
    for (const std::string& name : module.names()) functions[name] = module[name];
    if (functions.empty()) {
      throw ffi::Error("OSError", module.library().path() +
                                      " exports no packed function, of Tenon's or of tvm-ffi's\n  "
                                      "for a plain C function, use native_function");
    }
    return to_python(ffi::Value(functions));
  });
}

PyObject* native_function(PyObject*, PyObject* arguments) {
  PyObject *path, *declaration;
  if (!PyArg_ParseTuple(arguments, "OU", &path, &declaration)) return nullptr;
  return guarded([&] {
    const auto library = ffi::Library::open(to_value(path).as<std::string>());
    return to_python(
        ffi::Value(ffi::native_function(library, to_value(declaration).as<std::string>())));
  });
}

// int() of a pointer.
PyObject* address_of(PyObject* self) {
  return guarded([&] {
    const void* const address = ffi::ValueView(value_in(self)).as<const void*>();
    return checked(PyLong_FromVoidPtr(const_cast<void*>(address)));
  });
}

PyObject* layout(PyObject*, PyObject* object) {
  return guarded([&] {
    const auto tensor = to_value(object).as<ffi::Tensor>();
    const ffi::Array fields{tensor.dtype(), tensor.shape(), tensor.strides(),
                            reinterpret_cast<uintptr_t>(tensor.data()), tensor.is_read_only()};
    return to_python(ffi::Value(fields));
  });
}

PyObject* from_capsule(PyObject*, PyObject* capsule) {
  return guarded([&] { return to_python(ffi::Value(tensor_of_capsule(capsule))); });
}

// None for memory that the host can address.
PyObject* device_of(PyObject*, PyObject* object) {
  return guarded([&] {
    const auto tensor = to_value(object).as<ffi::Tensor>();
    if (tensor.is_on_host()) return to_python(ffi::Value());
    const DLDevice device = tensor.device();
    return checked(Py_BuildValue("(ii)", int{device.device_type}, device.device_id));
  });
}

PyObject* to_capsule(PyObject*, PyObject* arguments) {
  PyObject* tensor;
  int is_versioned, is_shared;
  if (!PyArg_ParseTuple(arguments, "Opp", &tensor, &is_versioned, &is_shared)) return nullptr;
  return guarded(
      [&] { return capsule_of(to_value(tensor).as<ffi::Tensor>(), is_versioned, is_shared); });
}

PyMethodDef functions[] = {{"configure", configure, METH_VARARGS},
                           {"load_module", load_module, METH_O},
                           {"native_function", native_function, METH_VARARGS},
                           {"layout", layout, METH_O},
                           {"device_of", device_of, METH_O},
                           {"from_capsule", from_capsule, METH_O},
                           {"to_capsule", to_capsule, METH_VARARGS},
                           {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tenon._bridge", nullptr, -1, functions};

Owned make_module() {
  constexpr unsigned kFlags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE;
  PyType_Slot object_slots[] = {{Py_tp_new, reinterpret_cast<void*>(make_object)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(destroy_object)},
                                {}};
  PyType_Slot function_slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_function)}, {}};
  PyType_Spec object_spec{"tenon._bridge.Object", sizeof(Object), 0, kFlags, object_slots};
  PyType_Spec function_spec{"tenon.ffi.Function", sizeof(Object), 0, kFlags, function_slots};
  PyType_Slot pointer_slots[] = {{Py_nb_int, reinterpret_cast<void*>(address_of)}, {}};
  PyType_Spec pointer_spec{"tenon._bridge.Pointer", sizeof(Object), 0, kFlags, pointer_slots};
  Owned module = checked(PyModule_Create(&definition));
  PyObject* const object = checked(PyType_FromSpec(&object_spec)).release();
  const Owned function = checked(PyType_FromSpecWithBases(&function_spec, object));
  hooks.tensor_type = hooks.object_type = reinterpret_cast<PyTypeObject*>(object);
  hooks.pointer_type = reinterpret_cast<PyTypeObject*>(
      checked(PyType_FromSpecWithBases(&pointer_spec, object)).release());
  hooks.classes = checked(Py_BuildValue("{sO}", "function", function.get())).release();
  hooks.make_error = PyExc_ImportError;
  if (PyModule_AddObjectRef(module.get(), "Object", object) != 0 ||
      PyModule_AddObjectRef(module.get(), "Function", function.get()) != 0) {
    throw Pending();
  }
  return module;
}

}  // namespace
}  // namespace tenon::python

PyMODINIT_FUNC PyInit__bridge() { return tenon::python::guarded(tenon::python::make_module); }
