// Containers that a compiled function changes.
//
//   std::map<std::string, tenon::Tensor> weights = ...;
//   std::vector<tenon::Tensor> losses;
//   auto step = tenon::jit([](tenon::TracedMap& weights, tenon::TracedList& losses, tenon::Array x)
//   {
//     losses.push_back(sum(weights["w"] * x));
//     weights.set("w", weights["w"] - x);
//   });
//   step(std::ref(weights), std::ref(losses), x);
//
// A sequence of Tensors arrives as a TracedList, and a map from strings to Tensors as a TracedMap.
// Those log their changes, and answer as if they had been made. Each call applies the log once its
// program has run: to every container or, if anything fails, to none.
//
// The function is traced again only when something differs that it has looked at. Changes cannot be
// made inside a branch, a loop or a transformed function.
#pragma once

#include <functional>
#include <iterator>
#include <memory>

#include "tenon/sdk/array.h"

namespace tenon {

namespace detail {

// A caller's container, whatever its type. Each change does all of its work or none.
struct LentContainer {
  virtual ~LentContainer() = default;
  virtual const void* identity() const = 0;
};

struct LentList : LentContainer {
  virtual size_t size() const = 0;
  virtual Tensor get(size_t index) const = 0;
  virtual void replace_tail(size_t start, std::vector<Tensor> items) const = 0;
};

struct LentMap : LentContainer {
  virtual std::vector<std::string> keys() const = 0;
  virtual std::optional<Tensor> get(const std::string& key) const = 0;
  virtual void set(const std::string& key, Tensor item) const = 0;
  virtual void erase(const std::string& key) const = 0;
};

using LentContainers = std::vector<std::shared_ptr<const LentContainer>>;

}  // namespace detail

// `push_back` looks at nothing. All else looks at the length, and reading looks at that item too.
class TracedList {
 public:
  explicit TracedList(std::shared_ptr<const detail::LentList> list) : list_(std::move(list)) {}

  size_t size() const;
  bool empty() const { return size() == 0; }
  Array operator[](size_t index) const;
  Array back() const;
  Arrays items() const;

  void set(size_t index, const Array& item);
  void push_back(const Array& item);
  void insert(size_t index, const Array& item);
  void erase(size_t index);
  void pop_back();
  void clear();

 private:
  std::shared_ptr<const detail::LentList> list_;
};

// `set` looks at nothing. `keys`, `size` and `items` look at all the keys, and the rest at one.
class TracedMap {
 public:
  explicit TracedMap(std::shared_ptr<const detail::LentMap> map) : map_(std::move(map)) {}

  std::vector<std::string> keys() const;  // Sorted.
  size_t size() const { return keys().size(); }
  bool contains(const std::string& key) const;
  Array operator[](const std::string& key) const;
  NamedArrays items() const;

  void set(const std::string& key, const Array& item);
  // Returns whether the key was there.
  bool erase(const std::string& key);

 private:
  std::shared_ptr<const detail::LentMap> map_;
};

namespace detail {

template <class Sequence>
struct LentListOf final : LentList {
  explicit LentListOf(Sequence& sequence) : items(sequence) {}

  const void* identity() const override { return &items; }
  size_t size() const override { return items.size(); }
  Tensor get(size_t index) const override { return items[index]; }
  void replace_tail(size_t start, std::vector<Tensor> tail) const override {
    // Growing can fail, so it comes first.
    const size_t old_size = items.size();
    items.insert(items.end(), tail.begin(), tail.end());
    items.erase(items.begin() + start, items.begin() + old_size);
  }

  Sequence& items;
};

template <class Map>
struct LentMapOf final : LentMap {
  explicit LentMapOf(Map& map) : items(map) {}

  const void* identity() const override { return &items; }
  std::vector<std::string> keys() const override {
    std::vector<std::string> all;
    for (const auto& item : items) all.push_back(item.first);
    return all;
  }
  std::optional<Tensor> get(const std::string& key) const override {
    const auto found = items.find(key);
    return found == items.end() ? std::nullopt : std::optional(found->second);
  }
  void set(const std::string& key, Tensor item) const override {
    items.insert_or_assign(key, std::move(item));
  }
  void erase(const std::string& key) const override { items.erase(key); }

  Map& items;
};

template <class T>
inline constexpr bool kIsLent = false;
template <class T>
inline constexpr bool kIsLent<std::reference_wrapper<T>> = true;

// What a function gets for an argument that is lent, or else nullptr.
template <class Argument>
auto lend(const Argument& argument, LentContainers& containers) {
  if constexpr (kIsLent<Argument>) {
    using Container = typename Argument::type;
    static_assert(!std::is_const_v<Container>, "pass a container that is only read as it is");
    if constexpr (requires { typename Container::mapped_type; }) {
      const auto map = std::make_shared<const LentMapOf<Container>>(argument.get());
      containers.push_back(map);
      return TracedMap(map);
    } else {
      const auto list = std::make_shared<const LentListOf<Container>>(argument.get());
      containers.push_back(list);
      return TracedList(list);
    }
  } else {
    return nullptr;
  }
}

// Among a call's trees, an empty one keeps the place of each container.
template <class Argument>
decltype(auto) unless_lent(const Argument& argument) {
  if constexpr (kIsLent<Argument>) {
    return std::tuple();
  } else {
    return argument;
  }
}

template <class Lent, class Tree>
auto& either(Lent& lent, const Tree& tree) {
  if constexpr (std::is_null_pointer_v<Lent>) {
    return tree;
  } else {
    return lent;
  }
}

}  // namespace detail

}  // namespace tenon
