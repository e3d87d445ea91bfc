#include "tenon/ffi/native.h"

#include <ffi.h>

#include <bit>
#include <cmath>
#include <memory>

#include "ffi/src/declaration.h"
#include "tenon/ffi/detail/c_storage.h"

namespace tenon::ffi {
namespace {

// libffi widens a narrow result to a whole register, and this file reads its first bytes.
static_assert(std::endian::native == std::endian::little);

// Room for any scalar.
union Slot {
  long double extended;
  const char* text;
};

bool is_extended(const Type& type) { return type.tag == TENON_FLOAT && type.dtype.bits > 64; }

Type as_declared(const Type& type) { return is_extended(type) ? type_of<double> : type; }

ffi_type* libffi_type(const Type& type) {
  ffi_type* const signed_types[] = {&ffi_type_sint8, &ffi_type_sint16, &ffi_type_sint32,
                                    &ffi_type_sint64};
  ffi_type* const unsigned_types[] = {&ffi_type_uint8, &ffi_type_uint16, &ffi_type_uint32,
                                      &ffi_type_uint64};
  switch (type.tag) {
    case TENON_NONE:
      return &ffi_type_void;
    case TENON_BOOL:
      return &ffi_type_uint8;
    case TENON_INT:
      return signed_types[std::countr_zero(size_of(type.dtype))];
    case TENON_UINT:
      return unsigned_types[std::countr_zero(size_of(type.dtype))];
    case TENON_FLOAT:
      if (is_extended(type)) return &ffi_type_longdouble;
      return type.dtype.bits == 32 ? &ffi_type_float : &ffi_type_double;
    default:
      return &ffi_type_pointer;
  }
}

// Neither copied nor moved, since `interface_` points into it.
class NativeCall {
 public:
  NativeCall(void* address, detail::Declaration declaration)
      : address_(address), declaration_(std::move(declaration)) {
    for (const Type& type : declaration_.parameters) types_.push_back(libffi_type(type));
    if (ffi_prep_cif(&interface_, FFI_DEFAULT_ABI, types_.size(), libffi_type(declaration_.result),
                     types_.data()) != FFI_OK) {
      throw Error("ValueError", "libffi cannot call " + declaration_.name + "()");
    }
  }
  NativeCall(const NativeCall&) = delete;

  // The arguments already match the signature.
  Value operator()(Arguments arguments) {
    detail::Scratch<Slot> slots(arguments.size());
    detail::Scratch<void*> addresses(arguments.size());
    std::vector<Value> terminated;
    for (size_t i = 0; i < arguments.size(); ++i) {
      ValueView argument = arguments[i];
      if (argument.tag() == TENON_STRING_VIEW) argument = terminated.emplace_back(argument);
      write(declaration_.parameters[i], argument, slots[i]);
      addresses[i] = &slots[i];
    }
    Slot result{};
    ffi_call(&interface_, FFI_FN(address_), &result, addresses.data());
    return read(result);
  }

 private:
  static void write(const Type& type, ValueView argument, Slot& slot) {
    if (type.tag == TENON_STRING) {
      slot.text = argument.is_none() ? nullptr : argument.as<const char*>();
    } else if (is_extended(type)) {
      slot.extended = argument.as<double>();
    } else {
      detail::store(type, argument.raw(), &slot);
    }
  }

  Value read(const Slot& slot) const {
    if (!is_extended(declaration_.result)) return detail::load(declaration_.result, &slot);
    const auto rounded = static_cast<double>(slot.extended);
    if (std::isinf(rounded) && !std::isinf(slot.extended)) {
      throw Error("OverflowError",
                  "the result of " + declaration_.name + "() does not fit float64");
    }
    return rounded;
  }

  void* address_;
  detail::Declaration declaration_;
  std::vector<ffi_type*> types_;
  ffi_cif interface_;
};

Function bind(void* address, const detail::Declaration& declaration) {
  Signature signature{as_declared(declaration.result), {}};
  for (const Type& type : declaration.parameters) signature.parameters.push_back(as_declared(type));
  return {declaration.name, std::move(signature),
          [call = std::make_unique<NativeCall>(address, declaration)](Arguments arguments) {
            return (*call)(arguments);
          }};
}

}  // namespace

Function native_function(const Library& library, std::string_view declaration) {
  const detail::Declaration parsed = detail::parse_declaration(declaration);
  void* const address = library.find(parsed.name);
  if (!address) throw Error("KeyError", library.path() + " has no symbol " + parsed.name);
  return bind(address, parsed);
}

Function native_function(void* address, std::string_view declaration) {
  const detail::Declaration parsed = detail::parse_declaration(declaration);
  if (!address) throw Error("ValueError", "the address of " + parsed.name + "() is null");
  return bind(address, parsed);
}

}  // namespace tenon::ffi
