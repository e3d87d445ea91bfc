// The entries of a zip archive that is in memory.
//
// Not through minizip: its version 1.1, which Debian 12 has, ignores zip64 sizes on 64-bit systems,
// and NumPy writes those for any archive over 2 GB.
#pragma once

#include "formats/tensors/stored_tensor.h"

namespace tenon::formats {

struct ZipEntry {
  std::string_view name;
  std::string_view packed;  // As it lies in the archive.
  uint64_t size;            // Once extracted.
  uint64_t flags;
  uint64_t method;
  uint64_t checksum;
};

std::vector<ZipEntry> list_zip(std::string_view archive);

// `owner` owns the archive, whose bytes a stored entry shares.
SharedBytes extract(const ZipEntry& entry, std::shared_ptr<const void> owner);

}  // namespace tenon::formats
