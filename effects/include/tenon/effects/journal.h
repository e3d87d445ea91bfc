// Changes to containers and objects that are logged first, and applied later or never.
//
//   Journal journal;
//   journal.dict(prices)->set("tea", 3);      // `prices` itself is untouched.
//   Checkpoint before = journal.checkpoint();
//   journal.list(orders)->append(7);
//   journal.restore(before);                  // The append is gone.
//   journal.commit();                         // Now prices["tea"] is 3.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tenon/effects/dict_proxy.h"
#include "tenon/effects/field_proxy.h"
#include "tenon/effects/list_proxy.h"

namespace tenon::effects {

// It goes stale when it is released, when an earlier one is restored, and at a commit.
class Checkpoint {
 private:
  friend class Journal;

  Mark mark_;
  uint64_t version_ = 0;
};

// One thread uses a journal at a time. Destroying it abandons its changes.
class Journal {
 public:
  Journal() = default;
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  // Each of these gives the one proxy for an object, found by its identity in constant time, so all
  // of its aliases see the same edits. The object must live as long as the journal knows the proxy.
  // An object's attributes are apart from its items. A namespace of globals is a dict, and shares
  // its proxy with that dict. Reaching one object through two types of access throws.
  template <DictAccess Access>
  std::shared_ptr<DictProxy<Access>> dict(const Access& access) {
    return proxy_for<DictProxy<Access>>(Proxy::Kind::kDict, access.identity(), access);
  }
  template <ListAccess Access>
  std::shared_ptr<ListProxy<Access>> list(const Access& access) {
    return proxy_for<ListProxy<Access>>(Proxy::Kind::kList, access.identity(), access);
  }
  template <DictAccess Access>
  std::shared_ptr<DictProxy<Access>> attributes(const Access& access) {
    return proxy_for<DictProxy<Access>>(Proxy::Kind::kAttributes, access.identity(), access);
  }
  template <DictAccess Access>
  std::shared_ptr<DictProxy<Access>> globals(const Access& access) {
    return proxy_for<DictProxy<Access>>(Proxy::Kind::kGlobals, access.identity(), access);
  }

  // The same for C++'s own containers, variables and data members.
  template <typename Map, typename = typename Map::mapped_type>
  auto dict(Map& map) {
    return dict(MapAccess(map));
  }
  template <typename Sequence, typename = typename Sequence::value_type>
  auto list(Sequence& sequence) {
    return list(SequenceAccess(sequence));
  }
  template <typename Value>
  std::shared_ptr<FieldProxy<Value>> field(Value& field) {
    return proxy_for<FieldProxy<Value>>(Proxy::Kind::kField, std::addressof(field),
                                        std::addressof(field));
  }

  // Says that an object was made inside the transaction. A commit skips it, since nobody outside
  // has seen it. To keep its contents, read them from its proxy. A `field` is always committed.
  void mark_as_new(const void* identity);

  // Registers fields that their owner changes directly, such as an iterator's position. Each
  // checkpoint copies them, and a restore puts them back. They must live until the commit, or until
  // the restore of an earlier checkpoint, which gives them their present values and forgets them.
  template <typename... Fields>
  void track(Fields&... fields) {
    (track_with([&fields] { return UndoAction([&fields, old = fields] { fields = old; }); }), ...);
  }

  // Checkpoints nest, and each can be restored any number of times. A restore also forgets the
  // proxies made since. A stale or foreign checkpoint throws.
  [[nodiscard]] Checkpoint checkpoint();
  void restore(const Checkpoint& checkpoint);
  void release(const Checkpoint& checkpoint);

  // Those that a commit would apply: edited, and not new.
  std::vector<std::shared_ptr<Proxy>> changed() const;
  // Those edited since a checkpoint, new or not, as for merging the branches of a condition.
  std::vector<std::shared_ptr<Proxy>> changed_since(const Checkpoint& checkpoint) const;

  // Applies every change, and any restorers of the user's own in `others`, all or none. After a
  // success the journal is empty, and after a failure it is as it was.
  void commit(Commit others = {});

 private:
  friend class Proxy;

  // Returns the action that gives a field its present value again.
  using Snapshot = std::function<UndoAction()>;
  using Table = std::unordered_map<const void*, std::shared_ptr<Proxy>>;

  template <typename Concrete, typename Source>
  std::shared_ptr<Concrete> proxy_for(Proxy::Kind kind, const void* identity,
                                      const Source& source) {
    const Table& table = table_for(kind);
    if (const auto known = table.find(identity); known != table.end()) {
      if (auto proxy = std::dynamic_pointer_cast<Concrete>(known->second)) return proxy;
      throw Error("an object already has a proxy of another type; reach it in one way only");
    }
    const std::shared_ptr<Concrete> proxy(new Concrete(source));
    adopt(kind, identity, proxy);
    return proxy;
  }

  Table& table_for(Proxy::Kind kind);
  void adopt(Proxy::Kind kind, const void* identity, std::shared_ptr<Proxy> proxy);
  void forget_newest_proxy();
  void track_with(Snapshot snapshot);
  void snapshot_tracked_fields();

  UndoLog undo_;
  uint64_t last_version_ = 0;
  std::vector<std::shared_ptr<Proxy>> proxies_;
  std::array<Table, 5> tables_;  // By kind.
  std::unordered_set<const void*> new_objects_;
  std::vector<Snapshot> tracked_;
};

}  // namespace tenon::effects
