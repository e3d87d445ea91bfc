#include "tenon/ffi/native.h"

#include <bit>
#include <list>
#include <memory>
#include <utility>

#include "ffi/src/c_callback.h"
#include "tenon/ffi/detail/c_storage.h"

namespace tenon::ffi {
namespace {

// libffi widens a narrow result to a whole register, and this file reads its first bytes.
static_assert(std::endian::native == std::endian::little);

// Room for any scalar. A struct takes several.
using Slot = long double;

size_t slots_for(const detail::CLayout& layout) {
  return (layout.type()->size + sizeof(Slot) - 1) / sizeof(Slot);
}

class NativeCall {
 public:
  NativeCall(void* address, const detail::Declaration& declaration)
      : address_(address),
        name_(declaration.name),
        interface_(declaration),
        slot_count_(slots_for(interface_.result)) {
    signature_.result = declared_type(declaration.result);
    for (const detail::CLayout& parameter : interface_.parameters) {
      const Type type = declared_type(parameter.passed());
      signature_.parameters.push_back(type);
      accepted_.parameters.push_back(parameter.passed().callback ? Type() : type);
      subjects_.push_back("argument " + std::to_string(subjects_.size() + 1) + " of " + name_ +
                          "()");
      slot_count_ += slots_for(parameter);
    }
    shown_.assign(signature_.parameters.begin(), signature_.parameters.end());
    raw_signature = {signature_.result, shown_.data(), static_cast<int32_t>(shown_.size())};
  }

  Value operator()(Arguments arguments) {
    accepted_.check(name_, arguments);
    detail::Scratch<Slot> slots(slot_count_);
    detail::Scratch<void*> addresses(arguments.size());
    std::vector<Value> kept;
    std::list<detail::CCallback> callbacks;
    Slot* next = slots.data();
    for (size_t i = 0; i < arguments.size(); ++i) {
      const detail::CLayout& parameter = interface_.parameters[i];
      TenonValue argument = arguments[i].raw();
      if (parameter.passed().callback && argument.tag == TENON_FUNCTION) {
        callbacks.emplace_back(arguments[i].as<Function>(), *parameter.passed().callback);
        argument = tenon_pointer(callbacks.back().address());
      }
      parameter.write(argument, next, subjects_[i], kept);
      addresses[i] = std::exchange(next, next + slots_for(parameter));
    }
    ffi_call(interface_.cif(), FFI_FN(address_), next, addresses.data());
    for (const detail::CCallback& callback : callbacks) callback.rethrow_failure();
    return interface_.result.read(next);
  }

  TenonSignature raw_signature{};

 private:
  void* address_;
  std::string name_;
  detail::CInterface interface_;
  size_t slot_count_;
  // A callback shows as the pointer that it is, but may also be given as a function.
  Signature signature_, accepted_;
  std::vector<TenonType> shown_;
  std::vector<std::string> subjects_;  // For messages.
};

Function bind(void* address, const detail::Declaration& declaration) {
  auto call = std::make_unique<NativeCall>(address, declaration);
  const TenonSignature* const signature = &call->raw_signature;
  Function function(declaration.name,
                    [call = std::move(call)](Arguments arguments) { return (*call)(arguments); });
  function.handle()->signature = signature;
  return function;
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
