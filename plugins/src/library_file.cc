#include "plugins/src/library_file.h"

#include <elf.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "tenon/ffi/error.h"

namespace tenon::plugins {

void require_whole_library(const std::string& path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0) throw ffi::Error("OSError", std::strerror(errno));
  if (!S_ISREG(status.st_mode)) throw ffi::Error("OSError", "it is not a regular file");

  // Whatever else is wrong with the file, the system loader says.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  Elf64_Ehdr header;
  if (!file || std::fread(&header, sizeof header, 1, file.get()) != 1 ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      std::fseek(file.get(), static_cast<long>(header.e_phoff), SEEK_SET) != 0) {
    return;
  }
  Elf64_Phdr segment;
  for (int i = 0; i < header.e_phnum && std::fread(&segment, sizeof segment, 1, file.get()); ++i) {
    if (segment.p_offset + segment.p_filesz > static_cast<uint64_t>(status.st_size)) {
      throw ffi::Error("OSError", "the file is cut short at " + std::to_string(status.st_size) +
                                      " bytes; copy or build it again");
    }
  }
}

}  // namespace tenon::plugins
