// The restorers for dicts, lists, globals and attributes.
//
// Changes are plain data that name no object. So those of one trace can be applied on every later
// call, to that call's objects, with `resolve` turning each traced value into a real one.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <variant>

#include "tenon/effects/access.h"
#include "tenon/effects/commit.h"

namespace tenon::effects {

// Called in the first phase for each new value. If empty, values are stored as they are.
template <typename Value>
using Resolve = std::function<Value(const Value&)>;

// The net change to one key: it is removed if `erase`, and then set if there is a value. The two
// together move it to the end of an ordered dict.
template <typename Key, typename Value>
struct KeyChange {
  Key key;
  bool erase = false;
  std::optional<Value> value;
};

template <DictAccess Access>
using DictChanges = std::vector<KeyChange<typename Access::Key, typename Access::Value>>;

// The item that the original list has at `index`.
struct OriginalItem {
  size_t index;
};

// The net change to a list.
template <typename Value>
struct ListChanges {
  // Empty if the list was only appended to. Then `items` follow the original, of whatever length.
  // Otherwise `items` are the whole list, and the original must have this length.
  std::optional<size_t> original_size;
  std::vector<std::variant<OriginalItem, Value>> items;
};

namespace detail {

template <DictAccess Access>
class DictRestorer final : public Restorer {
 public:
  using Key = typename Access::Key;
  using Value = typename Access::Value;
  // Runs in the first phase.
  using Gather = std::function<DictChanges<Access>()>;

  DictRestorer(Access access, Gather gather)
      : access_(std::move(access)), gather_(std::move(gather)) {}

  void gather() override { gathered_ = gather_(); }

  void store(UndoLog& undo) override {
    DictChanges<Access> changes = std::exchange(gathered_, {});
    if constexpr (requires { requires Access::kOrdered; }) {
      const auto erases = [](const auto& change) { return change.erase; };
      if (std::any_of(changes.begin(), changes.end(), erases)) {
        undo.record([this, keys = access_.keys()] { restore_order(keys); });
      }
    }
    for (auto& change : changes) {
      if (change.erase) replace(change.key, std::nullopt, undo);
      if (change.value) replace(change.key, std::move(change.value), undo);
    }
  }

 private:
  void put(const Key& key, std::optional<Value> value) const {
    if (value) {
      access_.set(key, std::move(*value));
    } else {
      access_.erase(key);
    }
  }

  // The undo is recorded first, since recording can fail too.
  void replace(const Key& key, std::optional<Value> value, UndoLog& undo) {
    std::optional<Value> old = access_.get(key);
    if (!old && !value) return;
    undo.record([this, key, old = std::move(old), before = stores_]() mutable {
      if (stores_ > before) put(key, std::move(old));
    });
    put(key, std::move(value));
    ++stores_;
  }

  // A key that was erased and put back has gone to the end.
  void restore_order(const std::vector<Key>& keys) const {
    for (const Key& key : keys) {
      std::optional<Value> value = access_.get(key);
      access_.erase(key);
      put(key, std::move(value));
    }
  }

  Access access_;
  Gather gather_;
  DictChanges<Access> gathered_;
  size_t stores_ = 0;
};

template <ListAccess Access>
class ListRestorer final : public Restorer {
 public:
  using Value = typename Access::Value;

  ListRestorer(Access access, ListChanges<Value> changes, Resolve<Value> resolve)
      : access_(std::move(access)), changes_(std::move(changes)), resolve_(std::move(resolve)) {}

  void gather() override {
    if (changes_.original_size && *changes_.original_size != access_.size()) {
      throw Error("cannot apply changes made for a list of " +
                  std::to_string(*changes_.original_size) + " items to one of " +
                  std::to_string(access_.size()));
    }
    tail_.clear();
    for (size_t index = unchanged_count(); index < changes_.items.size(); ++index) {
      const auto& item = changes_.items[index];
      if (const auto* original = std::get_if<0>(&item)) {
        tail_.push_back(access_.get(original->index));
      } else {
        tail_.push_back(resolve_ ? resolve_(std::get<1>(item)) : std::get<1>(item));
      }
    }
  }

  void store(UndoLog& undo) override {
    const size_t size = access_.size();
    const size_t start = changes_.original_size ? std::min(unchanged_count(), size) : size;
    std::vector<Value> old;
    for (size_t index = start; index < size; ++index) old.push_back(access_.get(index));
    undo.record([this, start, old = std::move(old), before = stores_]() mutable {
      if (stores_ > before) access_.replace_tail(start, std::move(old));
    });
    access_.replace_tail(start, std::exchange(tail_, {}));
    ++stores_;
  }

 private:
  // How many of the first items are the original's, still in their places.
  size_t unchanged_count() const {
    size_t count = 0;
    for (; changes_.original_size && count < changes_.items.size(); ++count) {
      const auto* original = std::get_if<0>(&changes_.items[count]);
      if (!original || original->index != count) break;
    }
    return count;
  }

  Access access_;
  ListChanges<Value> changes_;
  Resolve<Value> resolve_;
  std::vector<Value> tail_;
  size_t stores_ = 0;
};

template <typename Value>
class FieldRestorer final : public Restorer {
 public:
  FieldRestorer(Value& field, std::function<Value()> gather)
      : field_(field), gather_(std::move(gather)) {}

  void gather() override { gathered_ = gather_(); }

  void store(UndoLog& undo) override {
    undo.record([this, old = field_]() mutable { field_ = std::move(old); });
    field_ = std::move(*gathered_);
  }

 private:
  Value& field_;
  std::function<Value()> gather_;
  std::optional<Value> gathered_;
};

}  // namespace detail

template <DictAccess Access>
std::unique_ptr<Restorer> dict_restorer(Access access, DictChanges<Access> changes,
                                        Resolve<typename Access::Value> resolve = {}) {
  return std::make_unique<detail::DictRestorer<Access>>(
      std::move(access), [changes = std::move(changes), resolve = std::move(resolve)] {
        DictChanges<Access> resolved = changes;
        for (auto& change : resolved) {
          if (change.value && resolve) change.value = resolve(*change.value);
        }
        return resolved;
      });
}

template <ListAccess Access>
std::unique_ptr<Restorer> list_restorer(Access access, ListChanges<typename Access::Value> changes,
                                        Resolve<typename Access::Value> resolve = {}) {
  return std::make_unique<detail::ListRestorer<Access>>(std::move(access), std::move(changes),
                                                        std::move(resolve));
}

// Sets one global, attribute or key to what `gather` returns in the first phase.
template <DictAccess Access>
std::unique_ptr<Restorer> set_restorer(Access access, typename Access::Key key,
                                       std::function<typename Access::Value()> gather) {
  return std::make_unique<detail::DictRestorer<Access>>(
      std::move(access), [key = std::move(key), gather = std::move(gather)] {
        return DictChanges<Access>{{key, false, gather()}};
      });
}

// Deletes one global, attribute or key, if it is there.
template <DictAccess Access>
std::unique_ptr<Restorer> delete_restorer(Access access, typename Access::Key key) {
  return dict_restorer(std::move(access), {{std::move(key), true, std::nullopt}});
}

// Sets a C++ variable or data member, which must outlive the restorer.
template <typename Value>
std::unique_ptr<Restorer> field_restorer(Value& field,
                                         std::function<std::type_identity_t<Value>()> gather) {
  return std::make_unique<detail::FieldRestorer<Value>>(field, std::move(gather));
}

}  // namespace tenon::effects
