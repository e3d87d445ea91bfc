#pragma once

#include <cstdint>
#include <memory>

#include "tenon/effects/access.h"
#include "tenon/effects/commit.h"

namespace tenon::effects {

class Journal;

enum class EditKind { kSet, kErase, kInsert, kAppend, kPermute };

// Stands in for one object: it answers as if its edits had been made, and the original stays
// untouched until a commit. The original must not be changed in any other way meanwhile.
// A Journal makes proxies, and once it has forgotten one, reading or editing that throws.
class Proxy {
 public:
  enum class Kind { kDict, kList, kAttributes, kGlobals, kField };

  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  virtual ~Proxy() = default;

  Kind kind() const { return kind_; }
  const void* identity() const { return identity_; }

  // Zero until the first edit, and higher after each. A restore brings the old version back, but no
  // edit ever reuses a number, so equal versions mean equal contents.
  uint64_t version() const { return version_; }

  // Applies the edits so far to the original.
  virtual std::unique_ptr<Restorer> restorer() const = 0;

 private:
  friend class Journal;
  template <DictAccess>
  friend class DictProxy;
  template <ListAccess>
  friend class ListProxy;
  template <typename>
  friend class FieldProxy;

  Proxy() = default;

  void check_usable() const;
  // Call after each change to the proxy's own state, with the action that reverses it.
  void edited(UndoAction undo);

  Journal* journal_ = nullptr;
  Kind kind_ = Kind::kDict;
  const void* identity_ = nullptr;
  uint64_t version_ = 0;
};

}  // namespace tenon::effects
