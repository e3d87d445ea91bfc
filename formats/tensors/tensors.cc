#include "formats/tensors/tensors.h"

#include "formats/mapped_file.h"
#include "formats/tensors/npy.h"
#include "formats/tensors/readers.h"

namespace tenon::formats {
namespace {

std::string cannot_read(const std::string& path) { return "cannot read \"" + path + "\""; }

bool is_json(std::string_view bytes) {
  const size_t first = bytes.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return first != std::string_view::npos && (bytes[first] == '{' || bytes[first] == '[');
}

}  // namespace

std::vector<NamedTensor> read_tensors(const std::string& path, const DTypeChooser& dtype_for) {
  const auto file = MappedFile::open(path);
  const SharedBytes shared{file->bytes(), file};
  return with_place(cannot_read(path), [&]() -> std::vector<NamedTensor> {
    // First, because its length field can begin with any bytes at all.
    if (is_safetensors(shared.bytes)) return parse_safetensors(shared).tensors;
    if (is_npy(shared.bytes)) return {{"", parse_npy(shared)}};
    if (shared.bytes.starts_with("PK")) return parse_npz(shared);
    if (is_json(shared.bytes) || path.ends_with(".json"))
      return parse_json(shared.bytes, dtype_for);
    refuse("it is not a .npy, .npz, safetensors or JSON file");
  });
}

Safetensors read_safetensors(const std::string& path) {
  const auto file = MappedFile::open(path);
  Safetensors read = with_place(cannot_read(path), [&] {
    return parse_safetensors({file->bytes(), file});
  });
  read.mapping = file->bytes();
  return read;
}

}  // namespace tenon::formats
