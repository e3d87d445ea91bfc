// How the journal reaches the objects that it stands in for.
//
// An access is a small, copyable handle to one object. Those for the standard containers are here;
// a binding to another language writes its own. Every look at an original goes through its access,
// and only when the answer is needed, so that is the place for a tracer to note its guards.
// Each call that changes the object must do all of its work or none.
#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tenon::effects {

// A dict, an object's attributes or a namespace of globals. It may also have
//   empty_table<Mapped>(), as in MapAccess,  for keys that std::hash and == do not suit;
//   std::vector<Key> keys() const;           to be listed;
//   static constexpr bool kOrdered = true;   if, like Python's dict, it lists keys as inserted.
template <typename A>
concept DictAccess = requires(const A access, const typename A::Key key, typename A::Value value) {
  { access.identity() } -> std::convertible_to<const void*>;
  { access.get(key) } -> std::same_as<std::optional<typename A::Value>>;
  access.set(key, value);
  access.erase(key);  // Of a key that is present.
};

template <typename A>
concept ListAccess = requires(const A access, size_t index, std::vector<typename A::Value> values) {
  { access.identity() } -> std::convertible_to<const void*>;
  { access.size() } -> std::convertible_to<size_t>;
  { access.get(index) } -> std::same_as<typename A::Value>;
  access.replace_tail(index, values);  // Python's `list[index:] = values`.
};

// For std::map, std::unordered_map and their like.
template <typename Map>
class MapAccess {
 public:
  using Key = typename Map::key_type;
  using Value = typename Map::mapped_type;

  explicit MapAccess(Map& map) : map_(&map) {}

  const void* identity() const { return map_; }
  std::optional<Value> get(const Key& key) const {
    const auto found = map_->find(key);
    if (found == map_->end()) return std::nullopt;
    return found->second;
  }
  std::vector<Key> keys() const {
    std::vector<Key> keys;
    for (const auto& item : *map_) keys.push_back(item.first);
    return keys;
  }
  // An empty map that tells keys apart as this one does, which may be without regard to case.
  template <typename Mapped>
  auto empty_table() const {
    if constexpr (requires { map_->key_comp(); }) {
      return std::map<Key, Mapped, typename Map::key_compare>(map_->key_comp());
    } else {
      return std::unordered_map<Key, Mapped, typename Map::hasher, typename Map::key_equal>(
          0, map_->hash_function(), map_->key_eq());
    }
  }
  void set(const Key& key, Value value) const { map_->insert_or_assign(key, std::move(value)); }
  void erase(const Key& key) const { map_->erase(key); }

 private:
  Map* map_;
};

// For std::vector, std::deque and their like.
template <typename Sequence>
class SequenceAccess {
 public:
  using Value = typename Sequence::value_type;

  explicit SequenceAccess(Sequence& sequence) : sequence_(&sequence) {}

  const void* identity() const { return sequence_; }
  size_t size() const { return sequence_->size(); }
  Value get(size_t index) const { return (*sequence_)[index]; }
  void replace_tail(size_t start, std::vector<Value> values) const {
    // Growing can fail, so it comes first.
    const size_t old_size = size();
    sequence_->insert(sequence_->end(), std::make_move_iterator(values.begin()),
                      std::make_move_iterator(values.end()));
    sequence_->erase(sequence_->begin() + start, sequence_->begin() + old_size);
  }

 private:
  Sequence* sequence_;
};

}  // namespace tenon::effects
