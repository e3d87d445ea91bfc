#include "runtime/host/backend_cache.h"

#include <fmt/format.h>

#include <span>

#include "tenon/ffi/dtype.h"

namespace tenon::runtime {
namespace {

// Each part follows its length, so that no two lists of parts give the same key.
class KeyWriter {
 public:
  void text(std::string_view part) { key_ += fmt::format("{}:{}", part.size(), part); }

  template <class Item>
  void items(const Item* first, int64_t count) {
    text({reinterpret_cast<const char*>(first), first ? count * sizeof(Item) : 0});
  }

  std::string finish() && { return std::move(key_); }

 private:
  std::string key_;
};

void write_value(KeyWriter& key, const TenonTensorInfo& value, Store& store) {
  key.items(&value.dtype, 1);
  key.items(value.shape, value.rank);
  if (!value.constant) return key.text("");
  size_t bytes = ffi::size_of(value.dtype);
  for (const TenonDim& size : std::span(value.shape, value.rank)) bytes *= size.value;
  key.text(store.fingerprint({static_cast<const char*>(value.constant), bytes}));
}

void write_node(KeyWriter& key, const TenonNode& node) {
  key.text(node.op);
  key.items(node.operands, node.operand_count);
  key.items(node.results, node.result_count);
  key.items(&node.attribute_count, 1);
  for (const TenonAttribute* attribute : std::span(node.attributes, node.attribute_count)) {
    key.text(attribute->name);
    key.items(attribute->integers, attribute->count);
    key.items(attribute->reals, attribute->count);
    key.text(attribute->text ? attribute->text : "");
  }
}

void write_graph(KeyWriter& key, const TenonGraph& graph, Store& store) {
  key.items(&graph.value_count, 1);
  key.items(graph.inputs, graph.input_count);
  key.items(graph.outputs, graph.output_count);
  key.items(graph.likely_symbols, graph.symbol_count);
  for (const TenonTensorInfo* value : std::span(graph.values, graph.value_count))
    write_value(key, *value, store);
  for (const TenonNode* node : std::span(graph.nodes, graph.node_count)) write_node(key, *node);
}

}  // namespace

BackendCache::BackendCache(std::shared_ptr<Store> store, const plugins::Candidate& candidate,
                           int device)
    : TenonCache{sizeof(TenonCache), find_entry, store_entry},
      store_(std::move(store)),
      plugin_path_(candidate.path) {
  KeyWriter identity;
  identity.text(candidate.plugin.name);
  identity.text(candidate.plugin.version);
  identity.text(candidate.devices[device].name);
  identity_ = std::move(identity).finish();
}

// A cache only saves time, so a failure in it is a miss.
const void* BackendCache::find_entry(const TenonCache* base, const TenonCacheKey* key,
                                     uint64_t* bytes) try {
  const auto& self = *static_cast<const BackendCache*>(base);
  const std::optional<Store::Entry> entry = self.store_->find(self.full_key(*key));
  if (entry) *bytes = entry->bytes.size();
  return self.hold(entry);
} catch (const std::exception&) {
  return nullptr;
}

const void* BackendCache::store_entry(const TenonCache* base, const TenonCacheKey* key,
                                      const void* data, uint64_t bytes) try {
  const auto& self = *static_cast<const BackendCache*>(base);
  return self.hold(self.store_->keep(self.full_key(*key), {static_cast<const char*>(data), bytes}));
} catch (const std::exception&) {
  return nullptr;
}

std::string BackendCache::full_key(const TenonCacheKey& key) const {
  KeyWriter full;
  full.text(identity_);
  {
    // Whoever works on a plugin does not raise its version for each build.
    const std::lock_guard lock(mutex_);
    if (plugin_fingerprint_.empty()) plugin_fingerprint_ = store_->fingerprint_file(plugin_path_);
    full.text(plugin_fingerprint_);
  }
  full.text({static_cast<const char*>(key.data), key.bytes});
  if (key.graph) write_graph(full, *key.graph, *store_);
  return std::move(full).finish();
}

const void* BackendCache::hold(const std::optional<Store::Entry>& entry) const {
  if (!entry) return nullptr;
  const std::lock_guard lock(mutex_);
  held_.push_back(entry->owner);
  return entry->bytes.data();
}

}  // namespace tenon::runtime
