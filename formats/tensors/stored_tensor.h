// What the readers and writers of all the formats share.
#pragma once

#include <fmt/format.h>

#include <bit>
#include <memory>

#include "formats/tensors/tensors.h"

namespace tenon::formats {

static_assert(std::endian::native == std::endian::little);

// NumPy's limit. It also bounds the nesting of JSON lists.
inline constexpr size_t kMaxRank = 64;

// Bytes that stay valid while `owner` lives.
struct SharedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

// The message gives the cause; `with_place` adds the file and the tensor on the way out.
template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
  throw ffi::Error("ValueError", fmt::format(cause, std::forward<Arguments>(arguments)...));
}

template <typename Action>
auto with_place(const std::string& place, Action action) {
  try {
    return action();
  } catch (const ffi::Error& error) {
    // The system's errors come from MappedFile and AtomicFile, which name the file themselves.
    if (error.kind() == "OSError") throw;
    throw ffi::Error(std::string(error.kind()), place + ": " + error.what());
  }
}

// `tensor "name"`, on one line and of a readable length whatever the name holds.
std::string tensor_called(std::string_view name);
std::string in_quotes(std::string_view text);

// The number of elements. Throws for a shape past `kMaxRank` or too large for any memory.
size_t checked_size(ffi::DType dtype, ffi::Extents shape);

// A dense tensor over bytes of the right size, which are copied only if they need to be.
ffi::Tensor tensor_over(const SharedBytes& data, ffi::DType dtype, ffi::Extents shape);

inline std::string_view bytes_of(const ffi::Tensor& dense) {
  return {static_cast<const char*>(dense.data()), dense.bytes()};
}

uint64_t read_little_endian(std::string_view bytes);
std::string little_endian(uint64_t value, size_t width);

void check_names_are_distinct(std::span<const NamedTensor> tensors);

}  // namespace tenon::formats
