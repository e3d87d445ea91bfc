#include "python/bridge/bridge.h"
#include "tenon/ffi/containers.h"

namespace tenon::python {
namespace {

constexpr char kException[] = "python.exception";

// File names that are not UTF-8 survive in both directions.
constexpr char kBadBytes[] = "surrogateescape";

std::string_view bytes_of(PyObject* bytes) {
  return {PyBytes_AsString(bytes), size_t(PyBytes_Size(bytes))};
}

std::string text_of(PyObject* text) {
  return std::string(bytes_of(checked(PyUnicode_AsEncodedString(text, "utf-8", kBadBytes)).get()));
}

Owned make_text(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), kBadBytes));
}

ffi::Value integer_of(PyObject* object) {
  int overflow;
  const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return number;
  const uint64_t large = PyLong_AsUnsignedLongLong(object);
  if (!PyErr_Occurred()) return large;
  PyErr_Clear();
  throw ffi::Error("OverflowError", "an integer does not fit in 64 bits");
}

int call_python(void* callable, const TenonValue* args, int32_t n, TenonValue* result) {
  if (!Py_IsInitialized()) return tenon_fail("RuntimeError", "Python has shut down", result);
  const HoldingLock lock;
  try {
    try {
      const Owned arguments = checked(PyTuple_New(n));
      for (int32_t i = 0; i < n; ++i)
        PyTuple_SetItem(arguments.get(), i, to_python(args[i]).release());
      const Owned returned =
          checked(PyObject_CallObject(static_cast<PyObject*>(callable), arguments.get()));
      *result = to_value(returned.get()).release();
      return 0;
    } catch (const Pending&) {
      throw take_pending_exception();
    }
  } catch (...) {
    return ffi::fail_with_current_exception(result);
  }
}

ffi::Value array_of(PyObject* sequence, int depth) {
  const Owned fixed = checked(PySequence_Tuple(sequence));
  std::vector<ffi::Value> items(PyTuple_Size(fixed.get()));
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = to_value(PyTuple_GetItem(fixed.get(), i), depth);
  return items;
}

ffi::Value map_of(PyObject* dict, int depth) {
  std::vector<ffi::Map::Entry> entries;
  PyObject *key, *item;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &item);) {
    const Owned kept_key(Py_NewRef(key)), kept_item(Py_NewRef(item));
    entries.emplace_back(to_value(key, depth), to_value(item, depth));
  }
  return ffi::Map(entries);
}

PyTypeObject* class_named(const char* name) {
  PyObject* found = PyDict_GetItemString(hooks.classes, name);
  return found ? reinterpret_cast<PyTypeObject*>(found) : hooks.object_type;
}

}  // namespace

void release_anywhere(void* object) {
  if (!Py_IsInitialized()) return;
  const HoldingLock lock;
  Py_DecRef(static_cast<PyObject*>(object));
}

ffi::Value to_value(PyObject* object, int depth) {
  if (++depth > TENON_MAX_DEPTH) throw ffi::Error("ValueError", "containers nest too deeply");
  if (object == Py_None) return {};
  if (PyObject_TypeCheck(object, hooks.object_type))
    return reinterpret_cast<Object*>(object)->value;
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return integer_of(object);
  if (PyFloat_CheckExact(object)) return PyFloat_AsDouble(object);
  if (PyUnicode_Check(object)) return text_of(object);
  if (PyBytes_Check(object)) return ffi::Bytes(std::as_bytes(std::span(bytes_of(object))));
  if (PyList_Check(object) || PyTuple_Check(object)) return array_of(object, depth);
  if (PyDict_Check(object)) return map_of(object, depth);
  if (const ffi::Tensor tensor = tensor_of_buffer(object)) return tensor;
  const Owned other = checked(PyObject_CallFunctionObjArgs(hooks.coerce, object, nullptr));
  if (other.get() != object) return to_value(other.get(), depth);
  return ffi::Function::from_c("a Python callable", call_python, Py_NewRef(object),
                               release_anywhere);
}

Owned wrap(PyTypeObject* type, ffi::Value value) {
  Owned made = checked(PyType_GenericAlloc(type, 0));
  reinterpret_cast<Object*>(made.get())->value = value.release();
  return made;
}

Owned to_python(ffi::ValueView value) {
  const TenonValue& raw = value.raw();
  switch (raw.tag) {
    case TENON_NONE:
      return Owned(Py_NewRef(Py_None));
    case TENON_BOOL:
      return checked(PyBool_FromLong(raw.as.int64));
    case TENON_INT:
      return checked(PyLong_FromLongLong(raw.as.int64));
    case TENON_UINT:
      return checked(PyLong_FromUnsignedLongLong(raw.as.uint64));
    case TENON_FLOAT:
      return checked(PyFloat_FromDouble(raw.as.float64));
    case TENON_DTYPE:
      return make_text(value.as<ffi::DType>().name());
    case TENON_POINTER:
    case TENON_CONST_POINTER:
      return wrap(hooks.pointer_type, value);
    case TENON_TENSOR:
    case TENON_TENSOR_VIEW:
      return wrap(hooks.tensor_type, value);
    case TENON_FUNCTION:
      return wrap(class_named("function"), value);
    case TENON_CUSTOM:
      return wrap(class_named(value.type().name), value);
    case TENON_ARRAY: {
      const auto items = value.as<ffi::Array>();
      Owned list = checked(PyList_New(items.size()));
      for (size_t i = 0; i < items.size(); ++i)
        PyList_SetItem(list.get(), i, to_python(items[i]).release());
      return list;
    }
    case TENON_MAP: {
      Owned dict = checked(PyDict_New());
      for (const auto& [key, item] : value.as<ffi::Map>()) {
        if (PyDict_SetItem(dict.get(), to_python(key).get(), to_python(item).get()) != 0)
          throw Pending();
      }
      return dict;
    }
  }
  if (value.is<std::string_view>()) return make_text(value.as<std::string_view>());
  if (!value.is<ffi::Bytes>()) return wrap(hooks.object_type, value);
  const auto bytes = value.as<ffi::Bytes>();
  return checked(
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

ffi::Error take_pending_exception() {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  const Owned kept_type(type), kept_traceback(traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);
  const auto cause = ffi::Value::adopt(
      ffi::detail::construct(tenon_custom_new, kException, exception, release_anywhere));
  const Owned kind(PyType_GetName(Py_TYPE(exception))), message(PyObject_Str(exception));
  PyErr_Clear();
  return {kind ? text_of(kind.get()) : "RuntimeError", message ? text_of(message.get()) : "", "",
          reinterpret_cast<TenonCustom*>(cause.raw().as.object)};
}

void set_pending_exception(const ffi::Error& error) {
  const TenonCustom* cause = error.handle()->cause;
  const Owned exception =
      cause && cause->type_name == std::string_view(kException)
          ? Owned(Py_NewRef(static_cast<PyObject*>(cause->data)))
          : checked(PyObject_CallFunctionObjArgs(hooks.make_error, make_text(error.kind()).get(),
                                                 make_text(error.what()).get(), nullptr));
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception.get())), exception.get());
}

}  // namespace tenon::python
