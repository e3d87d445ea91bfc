#include "tenon/ffi/tvm.h"

#include <memory>
#include <utility>

#include "ffi/src/tvm/abi.h"
#include "tenon/ffi/containers.h"
#include "tenon/ffi/detail/library_file.h"
#include "tenon/ffi/object.h"

namespace tenon::ffi {
namespace tvm {
namespace {

using Owner = std::shared_ptr<Header>;

// An object that has no counterpart here.
struct Opaque {
  static constexpr char type_name[] = "tvm_ffi.Object";
  Owner object;
};

// A value of tvm-ffi's, and what keeps it alive if it is an object.
struct Held {
  Any any;
  Owner owner = {};
};

std::string_view text_of(const Items<char>& letters) { return {letters.data, letters.size}; }

// Converts values in both directions. The functions that it makes share it.
class Bridge : public std::enable_shared_from_this<Bridge> {
 public:
  explicit Bridge(const Library& module) : runtime_(module) {}

  Function function(const std::string& name, Call* call, Owner self) const {
    return {name, [bridge = shared_from_this(), call, self = std::move(self)](Arguments arguments) {
              return bridge->from_tvm(bridge->invoke(call, self.get(), arguments).any);
            }};
  }

 private:
  struct Callback {
    std::shared_ptr<const Bridge> bridge;
    Function function;
  };

  const Runtime& runtime() const {
    if (runtime_.release) return runtime_;
    throw Error("OSError", "this call needs tvm-ffi's library, which the module has not loaded");
  }

  void check(int status) const {
    if (status == 0) return;
    Header* raised = nullptr;
    if (runtime_.take_error) runtime_.take_error(&raised);
    if (!raised) throw Error("RuntimeError", "a tvm-ffi function failed, and gave no error");
    const Owner owner(raised, runtime_.release);
    const auto& error = fields_of<ErrorFields>(raised);
    throw Error(std::string(text_of(error.kind)), std::string(text_of(error.message)));
  }

  Held adopt(const Any& any) const {
    return {any, any.tag >= kFirstObject ? Owner(any.object, runtime().release) : nullptr};
  }

  Held adopt(Header* object) const {
    Any any{.tag = object->tag};
    any.object = object;
    return adopt(any);
  }

  Owner share(Header* object) const {
    runtime().retain(object);
    return adopt(object).owner;
  }

  Held invoke(Call* call, void* self, Arguments arguments) const {
    std::vector<Any> converted;
    std::vector<Owner> owners;
    for (const ValueView argument : arguments) {
      Held held = to_tvm(argument);
      converted.push_back(held.any);
      if (held.owner) owners.push_back(std::move(held.owner));
    }
    Any result;
    check(call(self, converted.data(), static_cast<int32_t>(converted.size()), &result));
    return adopt(result);
  }

  Held construct(std::string_view name, Arguments arguments) const {
    const Items<char> letters{name.data(), name.size()};
    Header* constructor = nullptr;
    check(runtime().find_function(&letters, &constructor));
    if (!constructor) throw Error("OSError", "tvm-ffi's library lacks " + std::string(name));
    return invoke(runtime_.call, adopt(constructor).owner.get(), arguments);
  }

  Held to_tvm(ValueView value) const {
    const TenonValue& raw = value.raw();
    const auto plain = [&](Tag tag) {
      Any any{.tag = tag};
      any.integer = raw.as.int64;
      return Held{any};
    };
    switch (raw.tag) {
      case TENON_NONE:
        return {};
      case TENON_BOOL:
        return plain(kBool);
      case TENON_INT:
      case TENON_UINT:
        value.as<int64_t>();  // Refuses what is too large.
        return plain(kInt);
      case TENON_FLOAT:
        return plain(kFloat);
      case TENON_DTYPE: {
        Any any{.tag = kDType};  // The rest of its payload must be zero.
        any.dtype = raw.as.dtype;
        return {any};
      }
      case TENON_DEVICE:
        return plain(kDevice);
      case TENON_POINTER:
      case TENON_CONST_POINTER:
        return plain(kPointer);
      case TENON_TENSOR_VIEW:
        return plain(kTensorView);
      default:
        return object_to_tvm(value);
    }
  }

  Held object_to_tvm(ValueView value) const {
    if (value.is<Opaque>()) {
      Header* const object = value.as<Opaque>().object.get();
      runtime().retain(object);
      return adopt(object);
    }
    if (value.is<Array>()) {
      const auto items = value.as<std::vector<Value>>();
      return construct("ffi.Array", items);
    }
    if (value.is<Map>()) {
      std::vector<Value> parts;
      for (const auto& [key, item] : value.as<Map>()) parts.insert(parts.end(), {key, item});
      return construct("ffi.Map", parts);
    }
    if (value.tag() == TENON_TENSOR) return tensor_to_tvm(value.as<Tensor>());
    if (value.tag() == TENON_FUNCTION) return function_to_tvm(value.as<Function>());
    return text_to_tvm(value);
  }

  Held tensor_to_tvm(const Tensor& tensor) const {
    if (!runtime_.import_tensor) return to_tvm(tenon_tensor_view(&tensor.dl_tensor()));
    DLManagedTensorVersioned* const managed = tensor.to_dlpack();
    Header* object = nullptr;
    const int status = runtime_.import_tensor(managed, 0, 0, &object);
    if (status != 0) managed->deleter(managed);
    check(status);
    return adopt(object);
  }

  Held text_to_tvm(ValueView value) const {
    Any made;
    if (value.is<std::string_view>()) {
      const auto text = value.as<std::string_view>();
      const Items<char> letters{text.data(), text.size()};
      check(runtime().make_string(&letters, &made));
    } else if (value.is<Bytes>()) {
      const auto bytes = value.as<Bytes>();
      const Items<char> letters{reinterpret_cast<const char*>(bytes.data()), bytes.size()};
      check(runtime().make_bytes(&letters, &made));
    } else {
      throw Error("TypeError", "a " + value.type().str() + " cannot be passed to tvm-ffi");
    }
    return adopt(made);
  }

  Held function_to_tvm(Function function) const {
    auto callback = std::make_unique<Callback>(Callback{shared_from_this(), std::move(function)});
    Header* object = nullptr;
    check(runtime().make_function(callback.get(), call_back, detail::delete_as<Callback>, &object));
    callback.release();  // NOLINT(bugprone-unused-return-value): the object has it now.
    return adopt(object);
  }

  static int call_back(void* self, const Any* arguments, int32_t count, Any* result) {
    const auto& [bridge, function] = *static_cast<const Callback*>(self);
    try {
      std::vector<Value> values;
      for (const Any& argument : std::span(arguments, count))
        values.push_back(bridge->from_tvm(argument));
      const Held returned = bridge->to_tvm(function.apply(values));
      if (returned.owner) bridge->runtime_.retain(returned.owner.get());
      *result = returned.any;
      return 0;
    } catch (...) {
      TenonValue raw;
      fail_with_current_exception(&raw);
      const Error error = Error::adopt(raw);
      bridge->runtime_.raise(error.handle()->kind, error.what());
      return -1;
    }
  }

  // It only borrows `any`.
  Value from_tvm(const Any& any) const {
    const auto bytes = [](std::string_view text) { return Value(std::as_bytes(std::span(text))); };
    switch (any.tag) {
      case kNone:
        return {};
      case kBool:
        return any.integer != 0;
      case kInt:
        return any.integer;
      case kFloat:
        return any.real;
      case kPointer:
        return const_cast<void*>(any.pointer);
      case kDType:
        return DType(any.dtype);
      case kDevice:
        return any.device;
      case kTensorView:
        return Value(ValueView(tenon_tensor_view(static_cast<const DLTensor*>(any.pointer))));
      case kCString:
        return static_cast<const char*>(any.pointer);
      case kBytesView:
        return bytes(text_of(*static_cast<const Items<char>*>(any.pointer)));
      case kShortString:
        return std::string_view(any.letters, any.short_size);
      case kShortBytes:
        return bytes({any.letters, any.short_size});
      case kString:
        return text_of(fields_of<Items<char>>(any.object));
      case kBytes:
        return bytes(text_of(fields_of<Items<char>>(any.object)));
      default:
        return object_from_tvm(any);
    }
  }

  Value object_from_tvm(const Any& any) const {
    if (any.tag < kFirstObject)
      throw Error("TypeError",
                  "tvm-ffi's values of type " + std::to_string(any.tag) + " cannot cross");
    if (any.tag == kFunction)
      return function("a tvm-ffi function", runtime().call, share(any.object));
    if (any.tag == kTensor) {
      DLManagedTensorVersioned* managed = nullptr;
      check(runtime().export_tensor(any.object, &managed));
      return Tensor::from_dlpack(managed);
    }
    std::vector<Value> items;
    if (any.tag == kShape) {
      const auto& sizes = fields_of<Items<int64_t>>(any.object);
      items.assign(sizes.data, sizes.data + sizes.size);
    } else if (any.tag == kArray) {
      const auto& all = fields_of<Items<Any>>(any.object);
      for (const Any& item : std::span(all.data, all.size)) items.push_back(from_tvm(item));
    } else {
      return Object<Opaque>::make(share(any.object));
    }
    return items;
  }

  const Runtime runtime_;
};

}  // namespace
}  // namespace tvm

std::map<std::string, Function> tvm_functions(const Library& library) {
  constexpr std::string_view prefix = "__tvm_ffi_";
  if (library.find("__tvm_ffi__library_bin")) {
    throw Error("OSError",
                library.path() + " embeds other modules, which only TVM's runtime can load");
  }
  const auto bridge = std::make_shared<const tvm::Bridge>(library);
  std::map<std::string, Function> functions;
  for (const std::string& symbol :
       detail::own_symbols(library.native_handle(), library.path(), prefix)) {
    const std::string name = symbol.substr(prefix.size());
    // Those give the others' documentation and types.
    if (name.starts_with("_metadata_") || name.starts_with("_doc_")) continue;
    functions[name] = bridge->function(name, library.find<tvm::Call>(symbol), nullptr);
  }
  return functions;
}

}  // namespace tenon::ffi
