// Calls from the argument layouts that generated code and other foreign-function interfaces use.
#pragma once

#include "tenon/ffi/detail/c_storage.h"
#include "tenon/ffi/function.h"

namespace tenon::ffi {

// Calls with parallel arrays of payloads and tags. Borrowed strings end in NUL, pointers are
// untyped, and bytes, which would need a size, must be objects.
inline Value call_with_tags(const Function& function, const TenonPayload* values,
                            const int32_t* tags, size_t count) {
  detail::Scratch<TenonValue> arguments(count);
  for (size_t i = 0; i < count; ++i) {
    if (tags[i] == TENON_BYTES_VIEW) {
      throw Error("TypeError", "borrowed bytes have no size here; pass a TENON_BYTES object");
    }
    const bool is_text = tags[i] == TENON_STRING_VIEW || tags[i] == TENON_C_STRING;
    arguments[i] =
        is_text ? Convert<const char*>::pack(values[i].chars) : TenonValue{tags[i], {}, values[i]};
  }
  return function.apply({arguments.data(), count});
}

// Calls a function that declares a signature, as libffi would. arguments[i] and `result` point to:
//
//   declared type          argument                     result
//   bool, number, pointer  that C type                  the same
//   dtype, device          DLDataType, DLDevice         the same
//   string                 const char*, null for none   an owned TenonValue
//   tensor                 const DLTensor*              an owned TenonValue
//   none                   anything                     nothing is written
//   others, "... or none"  a borrowed TenonValue        an owned TenonValue
//
// A null `result` drops the result.
inline void call_indirect(const Function& function, void* result, void* const* arguments) {
  const TenonSignature* signature = function ? function.handle()->signature : nullptr;
  if (!signature) {
    throw Error("TypeError", std::string(function.name()) +
                                 "() declares no signature, so its arguments cannot be read");
  }
  const auto count = static_cast<size_t>(signature->count);
  detail::Scratch<TenonValue> values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = detail::load(signature->parameters[i], arguments[i]);

  Value returned = function.apply({values.data(), count});
  const Type type = signature->result;
  if (!result || type.tag == TENON_NONE) return;
  if (!type.accepts(returned.raw())) {
    type.refuse(returned.raw(), "the result of " + std::string(function.name()) + "()");
  }
  if (detail::is_plain(type)) {
    detail::store(type, returned.raw(), result);
  } else {
    *static_cast<TenonValue*>(result) = returned.release();
  }
}

// The same two, returning the error instead of throwing it.
inline Result<> try_call_with_tags(const Function& function, const TenonPayload* values,
                                   const int32_t* tags, size_t count) {
  return Result<>::of([&] { return call_with_tags(function, values, tags, count); });
}

inline Result<std::nullptr_t> try_call_indirect(const Function& function, void* result,
                                                void* const* arguments) {
  return Result<std::nullptr_t>::of([&] {
    call_indirect(function, result, arguments);
    return nullptr;
  });
}

}  // namespace tenon::ffi
