// Immutable arrays and maps of values. With this header, std::vector, std::map, std::unordered_map,
// std::pair and std::tuple cross as them too, by copy.
#pragma once

#include <initializer_list>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "tenon/ffi/value.h"

namespace tenon::ffi {

// Containers nest at most TENON_MAX_DEPTH deep.
class Array {
 public:
  Array() : Array(ValueSpan()) {}
  Array(std::initializer_list<Value> items) : Array(ValueSpan(items)) {}
  explicit Array(Handle<TenonArray> handle) : handle_(std::move(handle)) {}

  // Keeps the items, which may be a function's arguments. What they only borrow is copied.
  explicit Array(ValueSpan items) {
    std::vector<Value> owned;
    owned.reserve(items.size());
    for (const ValueView item : items) owned.emplace_back(item);
    handle_ = Handle<TenonArray>::adopt(
        detail::construct(tenon_array_new, ValueSpan(owned).data(), owned.size()).as.object);
  }

  // Items are borrowed from the array. Function::apply takes them as arguments.
  ValueSpan items() const { return {handle_->items, handle_->size}; }
  ValueView operator[](size_t index) const { return items()[index]; }
  ValueSpan::Iterator begin() const { return items().begin(); }
  ValueSpan::Iterator end() const { return items().end(); }
  size_t size() const { return handle_->size; }
  bool empty() const { return size() == 0; }

  const Handle<TenonArray>& handle() const { return handle_; }

 private:
  Handle<TenonArray> handle_;
};

// Keys are distinct integers, strings or bytes. Entries keep the order in which they were given,
// and a lookup takes logarithmic time.
class Map {
 public:
  using Entry = std::pair<Value, Value>;

  struct Iterator {
    std::pair<ValueView, ValueView> operator*() const { return {key[0], key[1]}; }
    Iterator& operator++() { return *this = {key + 2}; }
    bool operator==(const Iterator&) const = default;
    const TenonValue* key;
  };

  Map() : Map(std::span<const Entry>()) {}
  Map(std::initializer_list<Entry> entries) : Map(std::span(entries.begin(), entries.size())) {}
  explicit Map(Handle<TenonMap> handle) : handle_(std::move(handle)) {}
  explicit Map(std::span<const Entry> entries) {
    std::vector<TenonValue> pairs;
    pairs.reserve(2 * entries.size());
    for (const auto& [key, value] : entries) pairs.insert(pairs.end(), {key.raw(), value.raw()});
    handle_ = Handle<TenonMap>::adopt(
        detail::construct(tenon_map_new, pairs.data(), entries.size()).as.object);
  }

  // Keys and values are borrowed from the map.
  std::optional<ValueView> find(ValueView key) const {
    const TenonValue* found = tenon_map_find(handle_.get(), &key.raw());
    if (!found) return std::nullopt;
    return ValueView(*found);
  }
  ValueView at(ValueView key) const {
    if (const auto found = find(key)) return *found;
    throw Error("KeyError", "the map has no key " + describe_key(key));
  }
  bool contains(ValueView key) const { return find(key).has_value(); }
  Iterator begin() const { return {handle_->pairs.items}; }
  Iterator end() const { return {handle_->pairs.items + handle_->pairs.size}; }
  size_t size() const { return handle_->pairs.size / 2; }
  bool empty() const { return size() == 0; }

  const Handle<TenonMap>& handle() const { return handle_; }

 private:
  static std::string describe_key(ValueView key) {
    if (key.is<std::string>()) return '"' + key.as<std::string>() + '"';
    if (key.is<int64_t>()) return std::to_string(key.as<int64_t>());
    if (key.is<uint64_t>()) return std::to_string(key.as<uint64_t>());
    return "equal to the given " + key.type().str();
  }

  Handle<TenonMap> handle_;
};

template <>
struct Convert<Array> : detail::ConvertHandle<Array, TenonArray, TENON_ARRAY> {};

template <>
struct Convert<Map> : detail::ConvertHandle<Map, TenonMap, TENON_MAP> {};

namespace detail {

template <class T>
T unpack_part(ValueView part, const char* role, size_t index) {
  if (!part.is<T>()) {
    type_of<T>.refuse(part.raw(), std::string(role) + " at index " + std::to_string(index));
  }
  return ConvertFor<T>::unpack(part.raw());
}

template <class Range>
Value pack_items(const Range& range) {
  std::vector<Value> items;
  items.reserve(range.size());
  for (const auto& item : range) items.emplace_back(item);
  return Value::adopt(construct(tenon_array_new, ValueSpan(items).data(), items.size()));
}

template <class Tuple, class... Items>
struct ConvertTuple {
  static constexpr Type type{TENON_ARRAY};
  static Tuple unpack(const TenonValue& value) {
    const Array array = Convert<Array>::unpack(value);
    if (array.size() != sizeof...(Items)) {
      throw Error("TypeError", "the array must have " + std::to_string(sizeof...(Items)) +
                                   " items, not " + std::to_string(array.size()));
    }
    return unpack_items(array, std::index_sequence_for<Items...>());
  }
  static Value pack(const Tuple& tuple) {
    return std::apply([](const auto&... items) { return Array({Value(items)...}); }, tuple);
  }

 private:
  template <size_t... i>
  static Tuple unpack_items([[maybe_unused]] const Array& array, std::index_sequence<i...>) {
    return Tuple{unpack_part<Items>(array[i], "the item", i)...};
  }
};

}  // namespace detail

template <class T>
struct Convert<std::vector<T>> {
  static constexpr Type type{TENON_ARRAY};
  static std::vector<T> unpack(const TenonValue& value) {
    const Array array = Convert<Array>::unpack(value);
    std::vector<T> items;
    items.reserve(array.size());
    for (const ValueView item : array) {
      items.push_back(detail::unpack_part<T>(item, "the item", items.size()));
    }
    return items;
  }
  static Value pack(const std::vector<T>& items) { return detail::pack_items(items); }
};

template <>
struct Convert<std::vector<std::byte>> : Convert<Bytes> {
  static std::vector<std::byte> unpack(const TenonValue& value) {
    const Bytes bytes = Convert<Bytes>::unpack(value);
    return {bytes.begin(), bytes.end()};
  }
};

// Outwards only, for such as a tensor's shape.
template <class T>
struct Convert<std::span<T>> {
  static constexpr Type type{TENON_ARRAY};
  static Value pack(std::span<T> items) { return detail::pack_items(items); }
};

template <>
struct Convert<std::span<std::byte>> {
  static constexpr Type type{TENON_BYTES};
  static TenonValue pack(Bytes bytes) { return Convert<Bytes>::pack(bytes); }
};

template <class... Items>
struct Convert<std::tuple<Items...>> : detail::ConvertTuple<std::tuple<Items...>, Items...> {};

template <class First, class Second>
struct Convert<std::pair<First, Second>>
    : detail::ConvertTuple<std::pair<First, Second>, First, Second> {};

template <class T>
requires requires { typename T::mapped_type; }
struct Convert<T> {
  static constexpr Type type{TENON_MAP};
  static T unpack(const TenonValue& value) {
    T entries;
    for (const auto& [key, item] : Convert<Map>::unpack(value)) {
      const size_t index = entries.size();
      entries.emplace(detail::unpack_part<typename T::key_type>(key, "the key", index),
                      detail::unpack_part<typename T::mapped_type>(item, "the value", index));
    }
    return entries;
  }
  static Value pack(const T& map) {
    std::vector<Map::Entry> entries;
    entries.reserve(map.size());
    for (const auto& [key, item] : map) entries.emplace_back(key, item);
    return Map(entries);
  }
};

}  // namespace tenon::ffi
