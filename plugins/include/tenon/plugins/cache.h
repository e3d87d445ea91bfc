// The cache on disk, for what is slow to make: packed weights and compiled kernels.
//
//   const CacheKey key{.text = "panels of " + precision, .graph = &graph};
//   std::span<const std::byte> packed = cache.find(key);
//   if (packed.empty()) {
//     own = pack(graph);
//     packed = cache.store(key, own);  // Empty if it was not kept, so go on with `own`.
//   }
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "tenon/plugins/abi.h"
#include "tenon/plugins/graph.h"

namespace tenon::plugins {

// The host adds the plugin's name, version, file and device.
struct CacheKey {
  std::string text;  // All else that the entry depends on, such as options or a kernel's source.
  // The graph that is being compiled, if the entry depends on its nodes, shapes or constants.
  const Graph* graph = nullptr;
};

// A handle, which may be copied and kept for as long as the backend lives. Entries are read-only
// mappings, aligned to a page, that last as long too. Unless the user has asked for a cache, it
// finds nothing and keeps nothing.
class Cache {
 public:
  explicit Cache(const TenonCache* lent = nullptr) : lent_(lent) {}

  bool is_enabled() const { return lent_; }

  // Empty if the entry is absent or damaged.
  std::span<const std::byte> find(const CacheKey& key) const {
    if (!lent_) return {};
    const TenonCacheKey raw = to_abi(key);
    uint64_t bytes = 0;
    const void* const data = lent_->find(lent_, &raw, &bytes);
    return {static_cast<const std::byte*>(data), data ? bytes : 0};
  }

  // Returns the stored copy, which processes share; or an empty one if it could not be kept.
  std::span<const std::byte> store(const CacheKey& key, std::span<const std::byte> bytes) const {
    if (!lent_) return {};
    const TenonCacheKey raw = to_abi(key);
    const void* const data = lent_->store(lent_, &raw, bytes.data(), bytes.size());
    return {static_cast<const std::byte*>(data), data ? bytes.size() : 0};
  }

 private:
  static TenonCacheKey to_abi(const CacheKey& key) {
    return {sizeof(TenonCacheKey), key.text.data(), key.text.size(),
            key.graph ? key.graph->offered : nullptr};
  }

  const TenonCache* lent_;
};

}  // namespace tenon::plugins
