// A .npz file is a zip archive of .npy files.
#include "formats/tensors/npy.h"
#include "formats/tensors/readers.h"
#include "formats/tensors/zip_reader.h"

namespace tenon::formats {
namespace {

// What an archiver adds when people zip a folder of .npy files themselves.
bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

}  // namespace

std::vector<NamedTensor> parse_npz(const SharedBytes& file) {
  std::vector<NamedTensor> tensors;
  for (const ZipEntry& entry : list_zip(file.bytes)) {
    std::string_view name = entry.name;
    if (is_clutter(name)) continue;
    if (name.ends_with("data.pkl")) {
      refuse("it is a PyTorch pickle; save the tensors with safetensors or numpy.savez");
    }
    ffi::Tensor tensor = with_place("entry " + in_quotes(name),
                                    [&] { return parse_npy(extract(entry, file.owner)); });
    if (name.ends_with(".npy")) name.remove_suffix(4);
    tensors.push_back({std::string(name), std::move(tensor)});
  }
  check_names_are_distinct(tensors);
  for (size_t position = 0; position < tensors.size(); ++position) {
    if (tensors[position].name == "arr_" + std::to_string(position)) tensors[position].name.clear();
  }
  return tensors;
}

}  // namespace tenon::formats
