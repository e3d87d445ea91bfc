#include "tenon/effects/journal.h"

namespace tenon::effects {

void Proxy::check_usable() const {
  if (journal_) return;
  throw Error(
      "this proxy was forgotten: its journal has committed, ended, or restored a checkpoint older "
      "than the proxy; ask the journal for a new one");
}

void Proxy::edited(UndoAction undo) {
  const uint64_t old = std::exchange(version_, ++journal_->last_version_);
  journal_->undo_.record([this, old] { version_ = old; });
  journal_->undo_.record(std::move(undo));
}

Journal::~Journal() {
  for (const auto& proxy : proxies_) proxy->journal_ = nullptr;
}

Journal::Table& Journal::table_for(Proxy::Kind kind) {
  return tables_[static_cast<size_t>(kind == Proxy::Kind::kGlobals ? Proxy::Kind::kDict : kind)];
}

void Journal::adopt(Proxy::Kind kind, const void* identity, std::shared_ptr<Proxy> proxy) {
  proxy->journal_ = this;
  proxy->kind_ = kind;
  proxy->identity_ = identity;
  proxies_.push_back(proxy);
  table_for(kind).emplace(identity, std::move(proxy));
  undo_.record([this] { forget_newest_proxy(); });
}

void Journal::forget_newest_proxy() {
  Proxy& proxy = *proxies_.back();
  proxy.journal_ = nullptr;
  table_for(proxy.kind()).erase(proxy.identity());
  proxies_.pop_back();
}

void Journal::mark_as_new(const void* identity) {
  if (new_objects_.insert(identity).second) {
    undo_.record([this, identity] { new_objects_.erase(identity); });
  }
}

void Journal::track_with(Snapshot snapshot) {
  undo_.record(snapshot());
  tracked_.push_back(std::move(snapshot));
  undo_.record([this] { tracked_.pop_back(); });
}

void Journal::snapshot_tracked_fields() {
  for (const Snapshot& snapshot : tracked_) undo_.record(snapshot());
}

Checkpoint Journal::checkpoint() {
  Checkpoint checkpoint;
  checkpoint.mark_ = undo_.mark();
  checkpoint.version_ = last_version_;
  snapshot_tracked_fields();
  return checkpoint;
}

void Journal::restore(const Checkpoint& checkpoint) {
  undo_.rollback(checkpoint.mark_);
  // The rollback used up the checkpoint's snapshots, and it may be restored again.
  snapshot_tracked_fields();
}

void Journal::release(const Checkpoint& checkpoint) { undo_.release(checkpoint.mark_); }

std::vector<std::shared_ptr<Proxy>> Journal::changed() const {
  std::vector<std::shared_ptr<Proxy>> changed;
  for (const auto& proxy : proxies_) {
    // A field's address may be that of the object that it begins.
    const bool is_new =
        proxy->kind() != Proxy::Kind::kField && new_objects_.contains(proxy->identity());
    if (proxy->version() > 0 && !is_new) changed.push_back(proxy);
  }
  return changed;
}

std::vector<std::shared_ptr<Proxy>> Journal::changed_since(const Checkpoint& checkpoint) const {
  if (!undo_.is_live(checkpoint.mark_)) {
    throw Error("cannot list the changes since a stale or foreign checkpoint");
  }
  std::vector<std::shared_ptr<Proxy>> changed;
  for (const auto& proxy : proxies_) {
    if (proxy->version() > checkpoint.version_) changed.push_back(proxy);
  }
  return changed;
}

void Journal::commit(Commit others) {
  for (const auto& proxy : changed()) others.add(proxy->restorer());
  others.run();
  undo_.release_all();
  while (!proxies_.empty()) forget_newest_proxy();
  new_objects_.clear();
  tracked_.clear();
}

}  // namespace tenon::effects
