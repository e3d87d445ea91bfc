// One backend's entries in the store, as the ABI's TenonCache.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/host/services.h"
#include "tenon/plugins/loader.h"

namespace tenon::runtime {

class BackendCache : public TenonCache {
 public:
  BackendCache(std::shared_ptr<Store> store, const plugins::Candidate& candidate, int device);

 private:
  static const void* find_entry(const TenonCache* base, const TenonCacheKey* key, uint64_t* bytes);
  static const void* store_entry(const TenonCache* base, const TenonCacheKey* key, const void* data,
                                 uint64_t bytes);

  std::string full_key(const TenonCacheKey& key) const;
  // Keeps the mapping for as long as this lives.
  const void* hold(const std::optional<Store::Entry>& entry) const;

  std::shared_ptr<Store> store_;
  std::string identity_, plugin_path_;
  // The ABI hands the callbacks a const pointer.
  mutable std::mutex mutex_;
  mutable std::string plugin_fingerprint_;  // Empty until the backend first uses the cache.
  mutable std::vector<std::shared_ptr<const void>> held_;
};

}  // namespace tenon::runtime
