// The offsets of fields are those of section 4.3 of PKWARE's APPNOTE.
#include "formats/tensors/zip_reader.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

namespace tenon::formats {
namespace {

constexpr uint64_t kEncryptedFlag = 1;
constexpr uint64_t kStored = 0;
constexpr uint64_t kBestDeflateRatio = 1032;

void check(bool intact) {
  if (!intact) refuse("the zip archive is damaged or cut short");
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  check(offset <= bytes.size() && size <= bytes.size() - offset);
  return bytes.substr(offset, size);
}

uint64_t field(std::string_view record, uint64_t offset, uint64_t width) {
  return read_little_endian(slice(record, offset, width));
}

// Everything from `offset` on, which must start with `signature`.
std::string_view record_at(std::string_view bytes, uint64_t offset, std::string_view signature) {
  check(slice(bytes, offset, signature.size()) == signature);
  return bytes.substr(offset);
}

std::string_view central_directory(std::string_view archive) {
  constexpr size_t kEndBytes = 22, kLocatorBytes = 20;
  const size_t end = archive.rfind("PK\5\6", archive.size() - kEndBytes);
  check(end != std::string_view::npos);
  if (end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with("PK\6\7")) {
    const auto end64 = record_at(archive, field(archive, end - kLocatorBytes + 8, 8), "PK\6\6");
    return slice(archive, field(end64, 48, 8), field(end64, 40, 8));
  }
  return slice(archive, field(archive, end + 16, 4), field(archive, end + 12, 4));
}

// The 64-bit values, in order, of those 32-bit fields that are all ones.
std::string_view zip64_values(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view values = slice(extras, 4, field(extras, 2, 2));
    if (field(extras, 0, 2) == 1) return values;
    extras.remove_prefix(4 + values.size());
  }
  return {};
}

// Reads the entry that `directory` starts with, and moves past it.
ZipEntry take_entry(std::string_view archive, std::string_view& directory) {
  constexpr size_t kCentralBytes = 46, kLocalBytes = 30;
  const auto central = record_at(directory, 0, "PK\1\2");
  const auto name = slice(central, kCentralBytes, field(central, 28, 2));
  const auto extras = slice(central, kCentralBytes + name.size(), field(central, 30, 2));
  const size_t length = kCentralBytes + name.size() + extras.size() + field(central, 32, 2);
  directory.remove_prefix(slice(central, 0, length).size());

  size_t wide_count = 0;
  const auto wide_field = [&](uint64_t offset) {
    const uint64_t narrow = field(central, offset, 4);
    return narrow == UINT32_MAX ? field(zip64_values(extras), 8 * wide_count++, 8) : narrow;
  };
  const uint64_t size = wide_field(24);
  const uint64_t packed_size = wide_field(20);
  const auto local = record_at(archive, wide_field(42), "PK\3\4");
  const size_t data_offset = kLocalBytes + field(local, 26, 2) + field(local, 28, 2);
  return {.name = name,
          .packed = slice(local, data_offset, packed_size),
          .size = size,
          .flags = field(central, 8, 2),
          .method = field(central, 10, 2),
          .checksum = field(central, 16, 4)};
}

SharedBytes inflate_all(std::string_view packed, int64_t size) {
  const auto buffer = std::make_shared<ffi::Tensor>(ffi::Tensor::empty(ffi::uint8, {size}));
  z_stream stream = {.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                     .next_out = static_cast<Bytef*>(buffer->data())};
  int status = inflateInit2(&stream, -MAX_WBITS);  // Negative: there is no zlib header.
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  check(status == Z_STREAM_END && stream.total_out == size);
  return {bytes_of(*buffer), buffer};
}

}  // namespace

std::vector<ZipEntry> list_zip(std::string_view archive) {
  std::vector<ZipEntry> entries;
  uint64_t packed_total = 0;
  for (std::string_view directory = central_directory(archive); !directory.empty();) {
    entries.push_back(take_entry(archive, directory));
    // Entries that shared their bytes could make a small file extract to any size.
    packed_total += entries.back().packed.size();
    check(packed_total <= archive.size());
  }
  return entries;
}

SharedBytes extract(const ZipEntry& entry, std::shared_ptr<const void> owner) {
  if (entry.flags & kEncryptedFlag) refuse("it is encrypted");
  const bool stored = entry.method == kStored;
  if (!stored && entry.method != Z_DEFLATED) {
    refuse("its compression is not deflate; save it with numpy.savez_compressed");
  }
  if (entry.size > entry.packed.size() * (stored ? 1 : kBestDeflateRatio)) {
    refuse("it claims {} bytes, which the archive cannot hold", entry.size);
  }
  const SharedBytes result =
      stored ? SharedBytes{entry.packed, std::move(owner)} : inflate_all(entry.packed, entry.size);
  const auto* bytes = reinterpret_cast<const Bytef*>(result.bytes.data());
  if (crc32_z(0, bytes, result.bytes.size()) != entry.checksum) {
    refuse("it is damaged: its checksum is wrong");
  }
  return result;
}

}  // namespace tenon::formats
