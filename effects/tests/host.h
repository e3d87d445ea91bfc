// A stand-in for a language such as Python: objects with an identity, ordered keys and items.
#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace tenon::effects {

// Counts the reads of originals, and makes one chosen store fail.
struct Host {
  void before_store() {
    if (stores_until_failure-- == 0) throw std::runtime_error("injected failure");
  }

  int reads = 0;
  int stores_until_failure = -1;
};

struct HostObject {
  bool operator==(const HostObject&) const = default;

  std::vector<std::pair<int, int>> entries;
  std::vector<int> items;
};

struct HostDict {
  using Key = int;
  using Value = int;
  static constexpr bool kOrdered = true;

  const void* identity() const { return object; }

  auto find(int key) const {
    return std::find_if(object->entries.begin(), object->entries.end(),
                        [&](const auto& entry) { return entry.first == key; });
  }

  std::optional<int> get(int key) const {
    ++host->reads;
    return find(key) == object->entries.end() ? std::nullopt : std::optional(find(key)->second);
  }

  std::vector<int> keys() const {
    ++host->reads;
    std::vector<int> keys;
    for (const auto& entry : object->entries) keys.push_back(entry.first);
    return keys;
  }

  void set(int key, int value) const {
    host->before_store();
    if (find(key) == object->entries.end()) object->entries.emplace_back(key, 0);
    find(key)->second = value;
  }

  void erase(int key) const {
    host->before_store();
    object->entries.erase(find(key));
  }

  Host* host;
  HostObject* object;
};

struct HostList {
  using Value = int;

  const void* identity() const { return object; }

  size_t size() const {
    ++host->reads;
    return object->items.size();
  }

  int get(size_t index) const {
    ++host->reads;
    return object->items.at(index);
  }

  void replace_tail(size_t start, const std::vector<int>& values) const {
    host->before_store();
    object->items.resize(start);
    object->items.insert(object->items.end(), values.begin(), values.end());
  }

  Host* host;
  HostObject* object;
};

}  // namespace tenon::effects
