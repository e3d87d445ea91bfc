#pragma once

#include <span>
#include <string>
#include <utility>

#include "tenon/effects/proxy.h"
#include "tenon/effects/restorers.h"

namespace tenon::effects {

// For a list. `append` reads nothing of the original, other edits read only its length, and `get`
// reads one item. An index out of range throws.
template <ListAccess Access>
class ListProxy final : public Proxy {
 public:
  using Value = typename Access::Value;

  struct Edit {
    EditKind kind;
    size_t index = 0;                // For kSet, kErase and kInsert.
    std::optional<Value> value;      // For kSet, kInsert and kAppend.
    std::vector<size_t> order = {};  // For kPermute.
  };

  size_t size() const { return implicit_count() + changes_.items.size(); }

  Value get(size_t index) const {
    const size_t implicit = implicit_count();
    check_index(index, implicit + changes_.items.size());
    if (index < implicit) return access_.get(index);
    const Item& item = changes_.items[index - implicit];
    const auto* original = std::get_if<0>(&item);
    return original ? access_.get(original->index) : std::get<1>(item);
  }

  std::vector<Value> items() const {
    std::vector<Value> items;
    for (size_t index = 0, count = size(); index < count; ++index) items.push_back(get(index));
    return items;
  }

  void append(Value value) {
    check_usable();
    changes_.items.push_back(item_of(value));
    logged({EditKind::kAppend, 0, std::move(value)}, false, [](Items& items) { items.pop_back(); });
  }

  void set(size_t index, Value value) {
    check_index(index, size());
    const bool expanded = expand();
    Item old = std::exchange(changes_.items[index], item_of(value));
    logged({EditKind::kSet, index, std::move(value)}, expanded,
           [index, old = std::move(old)](Items& items) { items[index] = old; });
  }

  // Before the item at `index`, or at the end if that is `size()`.
  void insert(size_t index, Value value) {
    if (index != size()) check_index(index, size());
    const bool expanded = expand();
    changes_.items.insert(changes_.items.begin() + index, item_of(value));
    logged({EditKind::kInsert, index, std::move(value)}, expanded,
           [index](Items& items) { items.erase(items.begin() + index); });
  }

  void erase(size_t index) {
    check_index(index, size());
    const bool expanded = expand();
    Item old = std::move(changes_.items[index]);
    changes_.items.erase(changes_.items.begin() + index);
    logged(
        {EditKind::kErase, index, std::nullopt}, expanded,
        [index, old = std::move(old)](Items& items) { items.insert(items.begin() + index, old); });
  }

  // Item `i` becomes what item `order[i]` was, as for a sort or a reversal.
  void permute(std::vector<size_t> order) {
    check_permutation(order, size());
    const bool expanded = expand();
    Items permuted;
    for (const size_t source : order) permuted.push_back(changes_.items[source]);
    Items old = std::exchange(changes_.items, std::move(permuted));
    logged({EditKind::kPermute, 0, std::nullopt, std::move(order)}, expanded,
           [old = std::move(old)](Items& items) { items = old; });
  }

  // Every edit, oldest first.
  std::span<const Edit> log() const { return log_; }

  // The net effect of the log.
  const ListChanges<Value>& changes() const {
    check_usable();
    return changes_;
  }

  std::unique_ptr<Restorer> restorer() const override { return list_restorer(access_, changes()); }

 private:
  friend class Journal;
  explicit ListProxy(Access access) : access_(std::move(access)) {}

  using Item = std::variant<OriginalItem, Value>;
  using Items = std::vector<Item>;

  static Item item_of(const Value& value) { return Item(std::in_place_index<1>, value); }

  static void check_index(size_t index, size_t size) {
    if (index < size) return;
    throw Error("index " + std::to_string(index) + " is out of range for a list of " +
                std::to_string(size) + " items");
  }

  static void check_permutation(const std::vector<size_t>& order, size_t size) {
    std::vector<bool> seen(size);
    for (const size_t index : order) {
      check_index(index, size);
      seen[index] = true;
    }
    if (order.size() == size && seen == std::vector<bool>(size, true)) return;
    throw Error("to permute a list of " + std::to_string(size) + " items, give each index once");
  }

  // How many of the original's items precede `changes_.items`.
  size_t implicit_count() const {
    check_usable();
    return changes_.original_size ? 0 : access_.size();
  }

  // Makes `changes_.items` the whole list. Returns false if it already was.
  bool expand() {
    if (changes_.original_size) return false;
    const size_t count = access_.size();
    changes_.items.insert(changes_.items.begin(), count, Item(std::in_place_index<0>));
    for (size_t index = 0; index < count; ++index) std::get<0>(changes_.items[index]).index = index;
    changes_.original_size = count;
    return true;
  }

  template <typename Undo>
  void logged(Edit edit, bool expanded, Undo undo) {
    log_.push_back(std::move(edit));
    edited([this, expanded, undo = std::move(undo)] {
      Items& items = changes_.items;
      undo(items);
      log_.pop_back();
      if (!expanded) return;
      items.erase(items.begin(), items.begin() + *changes_.original_size);
      changes_.original_size.reset();
    });
  }

  Access access_;
  ListChanges<Value> changes_;
  std::vector<Edit> log_;
};

}  // namespace tenon::effects
