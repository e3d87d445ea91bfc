// Lets the tests pass files from NumPy and safetensors through the readers and writers.
//
//   rewrite INPUT                     prints each tensor
//   rewrite INPUT OUTPUT [DTYPE]      writes them as .npz or safetensors; DTYPE is for JSON
#include <fmt/format.h>

#include "formats/tensors/preview.h"
#include "formats/tensors/tensors.h"

namespace tenon::formats {
namespace {

void rewrite(const std::string& input, const std::string& output, std::string_view dtype) {
  const auto tensors =
      read_tensors(input, [&](std::string_view, size_t) { return ffi::DType::named(dtype); });
  if (output.ends_with(".npz")) return write_npz(output, tensors);
  if (!output.empty()) {
    const bool has_metadata = input.ends_with(".safetensors");
    return write_safetensors(output, tensors,
                             has_metadata ? read_safetensors(input).metadata : Metadata());
  }
  for (const auto& [name, tensor] : tensors) {
    fmt::print("{}: {} {}\n", name, ffi::describe(tensor.dtype(), tensor.shape()),
               preview(tensor, 100));
  }
}

}  // namespace
}  // namespace tenon::formats

int main(int count, char** arguments) {
  const auto argument = [&](int index) { return index < count ? arguments[index] : ""; };
  try {
    tenon::formats::rewrite(argument(1), argument(2), argument(3));
  } catch (const tenon::ffi::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
