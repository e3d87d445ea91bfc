// Lists a loaded library's symbols, which dlsym cannot do.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::ffi::detail {

template <class T>
const T* dynamic_table(const link_map& library, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != tag) continue;
    // The loader relocates these entries only where the section is writable.
    const ElfW(Addr) address = entry->d_un.d_ptr;
    return reinterpret_cast<const T*>(address < library.l_addr ? library.l_addr + address
                                                               : address);
  }
  return nullptr;
}

// Only the hash tables know how long the symbol table is.
inline size_t symbol_count(const link_map& library) {
  if (const auto* classic = dynamic_table<ElfW(Word)>(library, DT_HASH)) return classic[1];
  const auto* header = dynamic_table<uint32_t>(library, DT_GNU_HASH);
  if (!header || header[0] == 0) return 0;
  const uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
  const uint32_t* buckets = header + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
  const uint32_t* chains = buckets + bucket_count;
  uint32_t last = *std::max_element(buckets, chains);
  if (last < first_hashed) return 0;
  while ((chains[last - first_hashed] & 1) == 0) ++last;  // The low bit ends a chain.
  return last + 1;
}

// The library's own functions, without those of the libraries that it needs.
inline std::vector<std::string> symbols_with_prefix(void* handle, std::string_view prefix) {
  link_map* library = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0) return {};
  const auto* symbols = dynamic_table<ElfW(Sym)>(*library, DT_SYMTAB);
  const auto* strings = dynamic_table<char>(*library, DT_STRTAB);
  std::vector<std::string> names;
  for (size_t i = 0, count = symbol_count(*library); i < count; ++i) {
    const std::string_view name = strings + symbols[i].st_name;
    const bool is_own_function =
        symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC;
    if (is_own_function && name.starts_with(prefix)) names.emplace_back(name);
  }
  return names;
}

}  // namespace tenon::ffi::detail
