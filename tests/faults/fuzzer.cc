// Feeds libFuzzer's bytes to the reader that $READER names. An error is the right answer to most.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "formats/onnx/tensor_file.h"
#include "formats/tensors/preview.h"
#include "formats/tensors/tensors.h"
#include "sdk/src/errors.h"
#include "tenon/tenon.h"
#include "tests/faults/comparison.h"

namespace {

using namespace tenon;

std::string as_file(std::string_view bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

// ONNX, text and GGUF: the reader goes by the contents.
void read_program(std::string_view bytes) {
  if (const auto difference = tests::difference_between_backends(bytes)) {
    std::cerr << "the backends differ: " << *difference << "\n";
    std::abort();
  }
}

void read_tensors(std::string_view bytes) {
  if (bytes.starts_with('\x08')) formats::preview(formats::read_onnx_tensor(bytes).tensor);
  for (const auto& [name, tensor] : formats::read_tensors(as_file(bytes))) formats::preview(tensor);
}

void read_state(std::string_view bytes) {
  static const Model model = load("tests/compat/program.tn", {.timeout = 1});
  model.session(as_file(bytes)).run({{"x", Tensor({1.f}, {1})}});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const std::string reader = std::getenv("READER");
  const auto read = reader == "tensors" ? read_tensors
                    : reader == "state" ? read_state
                                        : read_program;
  try {
    internal::translated([&] { read({data, size}); });
  } catch (const Error&) {
  }
  return 0;
}
