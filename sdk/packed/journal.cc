// The journal of `effects`, for another language's containers. Containers, keys and values all
// cross as numbers that the other side hands out, and each look at an original is a call back to
// it.
#include "tenon/effects/journal.h"

#include "sdk/packed/conversions.h"

namespace tenon::packed {
namespace {

using Number = int64_t;

struct HostJournal {
  static constexpr char type_name[] = "tenon.Journal";

  ffi::Function read_item;  // (container, key or index) gives a value, or none.
  ffi::Function read_keys;  // (dict) gives its keys.
  ffi::Function read_size;  // (list) gives its length.
  effects::Journal journal;
  std::vector<effects::Checkpoint> checkpoints;
};

// The other side applies the changes itself, in each call, so these never write.
struct Access {
  using Value = Number;

  const void* identity() const { return reinterpret_cast<const void*>(container); }

  const HostJournal* host;
  Number container;
};

struct DictAccess : Access {
  using Key = Number;

  std::optional<Number> get(Key key) const {
    return host->read_item(container, key).as<std::optional<Number>>();
  }
  std::vector<Key> keys() const { return host->read_keys(container).as<std::vector<Key>>(); }
  void set(Key, Number) const {}
  void erase(Key) const {}
};

struct ListAccess : Access {
  size_t size() const { return host->read_size(container).as<size_t>(); }
  Number get(size_t index) const { return host->read_item(container, index).as<Number>(); }
  void replace_tail(size_t, const std::vector<Number>&) const {}
};

using J = HostJournal&;

auto dict(J host, Number container) { return host.journal.dict(DictAccess{{&host, container}}); }
auto list(J host, Number container) { return host.journal.list(ListAccess{{&host, container}}); }

// For each key: itself, whether it is first erased, and any value that it then gets.
ffi::Array dict_changes(J host, Number container) {
  std::vector<Value> changes;
  for (const auto& change : dict(host, container)->changes()) {
    changes.push_back(ffi::Array{change.key, change.erase, change.value});
  }
  return ffi::Array(ffi::ValueSpan(changes));
}

// The original's length, or none if it was only appended to; and the items, with ~i for the
// original's item i.
ffi::Array list_changes(J host, Number container) {
  const effects::ListChanges<Number>& changes = list(host, container)->changes();
  std::vector<Number> items;
  for (const auto& item : changes.items) {
    const auto* original = std::get_if<effects::OriginalItem>(&item);
    items.push_back(original ? ~Number(original->index) : std::get<Number>(item));
  }
  return {changes.original_size, items};
}

std::vector<Number> changed(J host, std::optional<size_t> since) {
  std::vector<Number> containers;
  for (const auto& proxy :
       since ? host.journal.changed_since(host.checkpoints.at(*since)) : host.journal.changed()) {
    containers.push_back(reinterpret_cast<Number>(proxy->identity()));
  }
  return containers;
}

}  // namespace

void add_journal(Table& table) {
  using F = const ffi::Function&;
  table.emplace_back("journal", [](F item, F keys, F size) {
    return ffi::Object<HostJournal>::make(item, keys, size);
  });
  table.emplace_back("journal_checkpoint", [](J host) {
    host.checkpoints.push_back(host.journal.checkpoint());
    return host.checkpoints.size() - 1;
  });
  table.emplace_back("journal_restore",
                     [](J host, size_t mark) { host.journal.restore(host.checkpoints.at(mark)); });
  table.emplace_back("journal_changed", changed);
  table.emplace_back("dict_get",
                     [](J host, Number c, Number key) { return dict(host, c)->get(key); });
  table.emplace_back("dict_set", [](J host, Number c, Number key, Number value) {
    dict(host, c)->set(key, value);
  });
  table.emplace_back("dict_erase",
                     [](J host, Number c, Number key) { return dict(host, c)->erase(key); });
  table.emplace_back("dict_keys", [](J host, Number c) { return dict(host, c)->keys(); });
  table.emplace_back("dict_changes", dict_changes);
  table.emplace_back("list_size", [](J host, Number c) { return list(host, c)->size(); });
  table.emplace_back("list_get",
                     [](J host, Number c, size_t index) { return list(host, c)->get(index); });
  table.emplace_back("list_set", [](J host, Number c, size_t index, Number value) {
    list(host, c)->set(index, value);
  });
  table.emplace_back("list_insert", [](J host, Number c, size_t index, Number value) {
    list(host, c)->insert(index, value);
  });
  table.emplace_back("list_erase",
                     [](J host, Number c, size_t index) { list(host, c)->erase(index); });
  table.emplace_back("list_append",
                     [](J host, Number c, Number value) { list(host, c)->append(value); });
  table.emplace_back("list_changes", list_changes);
}

}  // namespace tenon::packed
