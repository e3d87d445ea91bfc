// A .npz file is a zip archive of .npy files.
#include <minizip/unzip.h>

#include <algorithm>

#include "formats/tensors/npy.h"
#include "formats/tensors/readers.h"

namespace tenon::formats {
namespace {

// The most that deflate can shrink its input.
constexpr uint64_t kBestCompressionRatio = 1032;

void check(bool intact) {
  if (!intact) refuse("the zip archive is damaged or cut short");
}

// What an archiver adds when people zip a folder of .npy files themselves.
bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

class NpzReader {
 public:
  explicit NpzReader(const MappedFile& file)
      : archive_(unzOpen64(file.path().c_str()), unzClose), unclaimed_(file.bytes().size()) {
    check(archive_ != nullptr);
  }

  std::vector<NamedTensor> read_all() {
    unz_global_info64 totals;
    check(unzGetGlobalInfo64(archive_.get(), &totals) == UNZ_OK);
    std::vector<NamedTensor> tensors;
    for (uint64_t index = 0; index < totals.number_entry; ++index) {
      check((index == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive_.get()) == UNZ_OK);
      std::string name = describe_entry();
      if (is_clutter(name)) continue;
      if (name.ends_with("data.pkl")) {
        refuse("it is a PyTorch pickle; save the tensors with safetensors or numpy.savez");
      }
      ffi::Tensor tensor =
          with_place("entry " + in_quotes(name), [&] { return parse_npy(extract_entry()); });
      if (name.ends_with(".npy")) name.resize(name.size() - 4);
      tensors.push_back({std::move(name), std::move(tensor)});
    }
    return tensors;
  }

 private:
  // Fills `entry_`, and returns its name.
  std::string describe_entry() {
    const auto ask = [&](std::string& name) {
      check(unzGetCurrentFileInfo64(archive_.get(), &entry_, name.data(), name.size(), nullptr, 0,
                                    nullptr, 0) == UNZ_OK);
    };
    std::string name;
    ask(name);
    name.resize(entry_.size_filename);
    ask(name);
    return name;
  }

  // Sizes count against the whole file, so entries that share their bytes cannot multiply them.
  void check_entry() {
    if (entry_.flag & 1) refuse("it is encrypted");
    const bool stored = entry_.compression_method == 0;
    if (!stored && entry_.compression_method != Z_DEFLATED) {
      refuse("its compression is not deflate; save it with numpy.savez_compressed");
    }
    if (entry_.compressed_size > unclaimed_ ||
        entry_.uncompressed_size > entry_.compressed_size * (stored ? 1 : kBestCompressionRatio)) {
      refuse("it claims {} bytes, which the archive cannot hold", entry_.uncompressed_size);
    }
    unclaimed_ -= entry_.compressed_size;
  }

  SharedBytes extract_entry() {
    check_entry();
    const auto size = static_cast<int64_t>(entry_.uncompressed_size);
    const auto buffer = std::make_shared<ffi::Tensor>(ffi::Tensor::empty(ffi::uint8, {size}));
    check(unzOpenCurrentFile(archive_.get()) == UNZ_OK);
    for (int64_t done = 0; done < size;) {
      const int count =
          unzReadCurrentFile(archive_.get(), static_cast<char*>(buffer->data()) + done,
                             std::min<int64_t>(size - done, 1 << 30));
      check(count > 0);
      done += count;
    }
    if (unzCloseCurrentFile(archive_.get()) != UNZ_OK)
      refuse("it is damaged: its checksum is wrong");
    return {bytes_of(*buffer), buffer};
  }

  std::unique_ptr<void, int (*)(unzFile)> archive_;
  uint64_t unclaimed_;
  unz_file_info64 entry_;
};

}  // namespace

std::vector<NamedTensor> parse_npz(const MappedFile& file) {
  // minizip refuses an archive with no entries, which is only its closing record.
  if (file.bytes().starts_with("PK\5\6")) return {};
  std::vector<NamedTensor> tensors = NpzReader(file).read_all();
  check_names_are_distinct(tensors);
  for (size_t position = 0; position < tensors.size(); ++position) {
    if (tensors[position].name == "arr_" + std::to_string(position)) tensors[position].name.clear();
  }
  return tensors;
}

}  // namespace tenon::formats
