#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "tenon/effects/proxy.h"
#include "tenon/effects/restorers.h"

namespace tenon::effects {

// For a dict, an object's attributes or a namespace of globals. `set` reads nothing of the
// original, and `get` reads only a key that has not been edited.
template <DictAccess Access>
class DictProxy final : public Proxy {
 public:
  using Key = typename Access::Key;
  using Value = typename Access::Value;

  struct Edit {
    EditKind kind;  // kSet or kErase.
    Key key;
    std::optional<Value> value;
  };

  std::optional<Value> get(const Key& key) const {
    check_usable();
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? access_.get(key) : entry->second.change.value;
  }

  bool contains(const Key& key) const { return get(key).has_value(); }

  // The original's keys in its order, and then new ones as they were set, as in Python.
  std::vector<Key> keys() const {
    check_usable();
    std::vector<Key> keys;
    auto listed = empty_table<bool>(access_);
    for (Key& key : access_.keys()) {
      if (const auto entry = entries_.find(key); entry != entries_.end()) {
        if (entry->second.change.erase) continue;
        listed.emplace(key, true);
      }
      keys.push_back(std::move(key));
    }
    for (auto& change : changes()) {
      if (change.value && !listed.contains(change.key)) keys.push_back(std::move(change.key));
    }
    return keys;
  }

  void set(const Key& key, Value value) {
    check_usable();
    const auto found = entries_.find(key);
    Entry entry{{key, found != entries_.end(), std::nullopt}, log_.size()};
    if (found != entries_.end() && found->second.change.value) entry = found->second;
    entry.change.value = value;
    apply({EditKind::kSet, key, std::move(value)}, std::move(entry));
  }

  // Returns whether the key was there.
  bool erase(const Key& key) {
    if (!contains(key)) return false;
    apply({EditKind::kErase, key, std::nullopt}, {{key, true, std::nullopt}, log_.size()});
    return true;
  }

  // Every edit, oldest first.
  std::span<const Edit> log() const { return log_; }

  // The net effect of the log, with each key once.
  DictChanges<Access> changes() const {
    check_usable();
    std::vector<const Entry*> sorted;
    for (const auto& item : entries_) sorted.push_back(&item.second);
    std::sort(sorted.begin(), sorted.end(),
              [](const Entry* a, const Entry* b) { return a->inserted_at < b->inserted_at; });
    DictChanges<Access> changes;
    for (const Entry* entry : sorted) changes.push_back(entry->change);
    return changes;
  }

  std::unique_ptr<Restorer> restorer() const override { return dict_restorer(access_, changes()); }

 private:
  friend class Journal;
  explicit DictProxy(Access access)
      : access_(std::move(access)), entries_(empty_table<Entry>(access_)) {}

  struct Entry {
    KeyChange<Key, Value> change;
    size_t inserted_at;  // An index into the log.
  };

  template <typename Mapped>
  static auto empty_table(const Access& access) {
    if constexpr (requires { access.template empty_table<Mapped>(); }) {
      return access.template empty_table<Mapped>();
    } else {
      return std::unordered_map<Key, Mapped>();
    }
  }

  void apply(Edit edit, Entry entry) {
    std::optional<Entry> old;
    if (const auto found = entries_.find(edit.key); found != entries_.end()) old = found->second;
    entries_.insert_or_assign(edit.key, std::move(entry));
    log_.push_back(std::move(edit));
    edited([this, old = std::move(old)]() mutable {
      if (old) {
        entries_.insert_or_assign(log_.back().key, std::move(*old));
      } else {
        entries_.erase(log_.back().key);
      }
      log_.pop_back();
    });
  }

  Access access_;
  decltype(empty_table<Entry>(std::declval<const Access&>())) entries_;
  std::vector<Edit> log_;
};

}  // namespace tenon::effects
