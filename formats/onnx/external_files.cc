#include "formats/onnx/external_files.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "formats/mapped_file.h"
#include "tenon/ffi/error.h"

namespace tenon::formats::onnx {
namespace {

using compiler::fail;
using std::filesystem::path;

bool lies_within(const path& file, const path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

// The cache keeps REPOSITORY/snapshots/REVISION/FILE as a link to REPOSITORY/blobs/HASH.
bool is_blob_of_snapshot(const path& file, path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const path snapshots = folder.parent_path();
    if (snapshots.filename() == "snapshots" &&
        lies_within(file, snapshots.parent_path() / "blobs")) {
      return true;
    }
  }
  return false;
}

path confined_path(const std::string& given_folder, const std::string& location) {
  const path relative = path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos)
    fail("its location names no file");
  if (relative.is_absolute() || *relative.begin() == "..") {
    fail("the weight file \"{}\" lies outside the model's folder\n  keep it beside the model",
         location);
  }
  std::error_code error;
  const path folder = std::filesystem::canonical(given_folder.empty() ? "." : given_folder, error);
  const path file = error ? path() : std::filesystem::canonical(folder / relative, error);
  if (error) {
    fail("cannot read the weight file \"{}\": {}\n  it must be kept with the model",
         (given_folder / relative).string(), error.message());
  }
  if (!lies_within(file, folder) && !is_blob_of_snapshot(file, folder)) {
    fail(
        "the weight file \"{}\" is a link that leads outside the model's folder\n  copy the file "
        "there instead",
        location);
  }
  return file;
}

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
  if (!folder_) {
    fail(
        "its data is in the file \"{}\", and what is read from memory has no folder\n  load the "
        "model by its path",
        location);
  }
  try {
    const auto file = MappedFile::open(confined_path(*folder_, location));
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
