// The cache on disk, as the runtime's store.
#pragma once

#include "formats/cache/disk_cache.h"
#include "runtime/host/services.h"

namespace tenon::internal {

class DiskStore final : public runtime::Store {
 public:
  DiskStore(const std::string& folder, uint64_t most_bytes) : cache_(folder, most_bytes) {}

  std::optional<Entry> find(std::string_view key) override { return entry_of(cache_.find(key)); }
  std::optional<Entry> keep(std::string_view key, std::string_view bytes) override {
    return entry_of(cache_.keep(key, bytes));
  }

  std::string fingerprint(std::string_view bytes) override { return cache_.fingerprint(bytes); }
  std::string fingerprint_file(const std::string& path) override {
    return cache_.fingerprint(formats::MappedFile::open(path)->bytes());
  }

  std::string problem() const { return cache_.problem(); }

 private:
  static std::optional<Entry> entry_of(const std::optional<formats::DiskCache::Entry>& found) {
    if (!found) return std::nullopt;
    return Entry{found->bytes, found->file};
  }

  formats::DiskCache cache_;
};

}  // namespace tenon::internal
