#include "formats/onnx/external_files.h"

#include <charconv>

#include "formats/confined_path.h"
#include "formats/mapped_file.h"
#include "tenon/ffi/error.h"

namespace tenon::formats::onnx {
namespace {

using compiler::fail;

size_t byte_count(std::string_view text, std::string_view what, size_t fallback) {
  if (text.empty()) return fallback;
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end())
    fail("its {} \"{}\" is not a count of bytes", what, text);
  return count;
}

}  // namespace

const OnnxBytes& ExternalFiles::open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (!model_path_) {
    fail(
        "its data is in the file \"{}\", and what is read from memory has no folder\n  load the "
        "model by its path",
        location);
  }
  try {
    const auto file = MappedFile::open(confined_path(*model_path_, location));
    return files_[location] = {file->bytes(), file, true};
  } catch (const ffi::Error& error) {
    fail("{}", error.message());
  }
}

OnnxBytes ExternalFiles::read(const TensorProto& tensor, size_t size) {
  OnnxBytes part = open(std::string(tensor.location));
  const size_t offset = byte_count(tensor.offset, "offset", 0);
  const size_t length = byte_count(tensor.length, "length", size);
  if (length != size && length != 0)
    fail("it needs {} bytes, but its length is given as {}", size, length);
  if (offset > part.bytes.size() || size > part.bytes.size() - offset) {
    fail("the weight file \"{}\" is truncated: it has {} bytes, and {} are needed at offset {}",
         tensor.location, part.bytes.size(), size, offset);
  }
  part.bytes = part.bytes.substr(offset, size);
  return part;
}

}  // namespace tenon::formats::onnx
