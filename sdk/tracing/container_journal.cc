#include "sdk/tracing/container_journal.h"

#include <algorithm>

namespace tenon::internal {
namespace {

using detail::LentContainer;
using detail::LentContainers;
using detail::LentList;
using detail::LentMap;

thread_local ContainerJournal* current_journal = nullptr;

const LentList& list_at(const LentContainers& containers, size_t position) {
  return static_cast<const LentList&>(*containers[position]);
}

const LentMap& map_at(const LentContainers& containers, size_t position) {
  return static_cast<const LentMap&>(*containers[position]);
}

// The first position at which the same container was passed, or else their count.
size_t first_position(const LentContainers& containers, const LentContainer& container) {
  const auto is_same = [&](const auto& each) { return each->identity() == container.identity(); };
  return std::ranges::find_if(containers, is_same) - containers.begin();
}

std::vector<std::string> sorted_keys(const LentMap& map) {
  std::vector<std::string> keys = map.keys();
  std::ranges::sort(keys);
  return keys;
}

// How a commit reaches the caller's containers.
struct ListWriter {
  using Value = ffi::Value;

  const void* identity() const { return list->identity(); }
  size_t size() const { return list->size(); }
  Value get(size_t index) const { return list->get(index); }
  void replace_tail(size_t start, const std::vector<Value>& values) const {
    std::vector<Tensor> tensors;
    for (const Value& value : values) tensors.push_back(value.as<Tensor>());
    list->replace_tail(start, std::move(tensors));
  }

  const LentList* list;
};

struct MapWriter {
  using Key = std::string;
  using Value = ffi::Value;

  const void* identity() const { return map->identity(); }
  std::optional<Value> get(const Key& key) const {
    const std::optional<Tensor> item = map->get(key);
    return item ? std::optional(Value(*item)) : std::nullopt;
  }
  void set(const Key& key, const Value& value) const { map->set(key, value.as<Tensor>()); }
  void erase(const Key& key) const { map->erase(key); }

  const LentMap* map;
};

}  // namespace

// The journal's way to the originals. It notes each look, and is never asked to change anything.
class ContainerJournal::ListReader {
 public:
  using Value = Array;

  ListReader(ContainerJournal& owner, size_t position) : owner_(&owner), position_(position) {}

  const void* identity() const { return list().identity(); }
  size_t size() const { return owner_->record_.lengths_[position_] = list().size(); }
  Array get(size_t index) const { return owner_->input_for({position_, index}, list().get(index)); }
  void replace_tail(size_t, const Arrays&) const { throw std::logic_error("a trace cannot store"); }

 private:
  const LentList& list() const { return list_at(owner_->containers_, position_); }

  ContainerJournal* owner_;
  size_t position_;
};

class ContainerJournal::MapReader {
 public:
  using Key = std::string;
  using Value = Array;

  MapReader(ContainerJournal& owner, size_t position) : owner_(&owner), position_(position) {}

  const void* identity() const { return map().identity(); }
  std::vector<Key> keys() const { return owner_->record_.keys_[position_] = sorted_keys(map()); }
  std::optional<Array> get(const Key& key) const {
    const std::optional<Tensor> item = map().get(key);
    if (item) return owner_->input_for({position_, key}, *item);
    owner_->record_.absent_keys_.emplace(position_, key);
    return std::nullopt;
  }
  void set(const Key&, const Array&) const { throw std::logic_error("a trace cannot store"); }
  void erase(const Key&) const { throw std::logic_error("a trace cannot store"); }

 private:
  const LentMap& map() const { return map_at(owner_->containers_, position_); }

  ContainerJournal* owner_;
  size_t position_;
};

std::string aliases_among(const LentContainers& containers) {
  std::string text;
  for (const auto& each : containers) text += fmt::format(" {}", first_position(containers, *each));
  return text;
}

// ---- Each call ----

std::optional<std::vector<Value>> ContainerRecord::read(const LentContainers& containers) const {
  for (const auto& [position, length] : lengths_) {
    if (list_at(containers, position).size() != length) return std::nullopt;
  }
  for (const auto& [position, keys] : keys_) {
    if (sorted_keys(map_at(containers, position)) != keys) return std::nullopt;
  }
  for (const auto& [position, key] : absent_keys_) {
    if (map_at(containers, position).get(key)) return std::nullopt;
  }
  std::vector<Value> tensors;
  for (const Item& item : items_) {
    const size_t* index = std::get_if<size_t>(&item.place);
    const std::optional<Tensor> tensor =
        index ? list_at(containers, item.container).get(*index)
              : map_at(containers, item.container).get(std::get<std::string>(item.place));
    if (!tensor) return std::nullopt;
    tensors.emplace_back(*tensor);
  }
  return tensors;
}

void ContainerRecord::commit(const LentContainers& containers,
                             const std::vector<Value>& results) const {
  if (list_changes_.empty() && map_changes_.empty()) return;
  const auto resolve = [&](const Value& position) { return results[position.as<size_t>()]; };
  effects::Commit commit;
  for (const auto& [position, changes] : list_changes_) {
    commit.add(
        effects::list_restorer(ListWriter{&list_at(containers, position)}, changes, resolve));
  }
  for (const auto& [position, changes] : map_changes_) {
    commit.add(effects::dict_restorer(MapWriter{&map_at(containers, position)}, changes, resolve));
  }
  commit.run();
}

// ---- While tracing ----

ContainerJournal::ContainerJournal(Trace& trace, const LentContainers& containers)
    : trace_(trace), containers_(containers), outer_(std::exchange(current_journal, this)) {}

ContainerJournal::~ContainerJournal() { current_journal = outer_; }

ContainerJournal& ContainerJournal::of(const LentContainer& container) {
  const auto is_it = [&](const auto& each) { return each.get() == &container; };
  if (!current_journal || &current_journal->trace_ != Trace::find() ||
      std::ranges::none_of(current_journal->containers_, is_it)) {
    fail("TraceError",
         "a container is used outside the traced function that it was passed to\n  use the "
         "caller's own container there");
  }
  return *current_journal;
}

size_t ContainerJournal::position_of(const LentContainer& container) const {
  return first_position(containers_, container);
}

auto ContainerJournal::proxy(const LentList& list) {
  return journal_.list(ListReader(*this, position_of(list)));
}

auto ContainerJournal::proxy(const LentMap& map) {
  return journal_.dict(MapReader(*this, position_of(map)));
}

void ContainerJournal::require_top_level() const {
  if (!trace_.builder().is_in_region()) return;
  fail("TraceError",
       "a container cannot be changed inside a branch, a loop or a transformed function\n  return "
       "the value from there and store it afterwards, or use a Ref");
}

Array ContainerJournal::storable(const Array& item) const {
  require_top_level();
  return trace_.array(trace_.value(item));
}

Array ContainerJournal::input_for(ContainerRecord::Item item, const Tensor& example) {
  const auto [entry, is_new] = inputs_.try_emplace({item.container, item.place});
  if (!is_new) return entry->second;
  if (!Value(example).is<ffi::TensorView>()) fail("TypeError", "a container holds a null Tensor");
  record_.items_.push_back(std::move(item));
  return entry->second = trace_.add_argument(Value(example));
}

ContainerRecord ContainerJournal::finish(Arrays& results) {
  const auto as_result = [&](const Array& value) {
    results.push_back(value);
    return Value(results.size() - 1);
  };
  for (const std::shared_ptr<effects::Proxy>& changed : journal_.changed()) {
    const auto is_it = [&](const auto& each) { return each->identity() == changed->identity(); };
    const size_t position = std::ranges::find_if(containers_, is_it) - containers_.begin();
    if (changed->kind() == effects::Proxy::Kind::kList) {
      const auto& traced = proxy(list_at(containers_, position))->changes();
      effects::ListChanges<Value>& changes = record_.list_changes_[position];
      changes.original_size = traced.original_size;
      for (const auto& item : traced.items) {
        if (const auto* original = std::get_if<effects::OriginalItem>(&item)) {
          changes.items.emplace_back(std::in_place_index<0>, *original);
        } else {
          changes.items.emplace_back(std::in_place_index<1>, as_result(std::get<Array>(item)));
        }
      }
    } else {
      for (const auto& traced : proxy(map_at(containers_, position))->changes()) {
        auto& change = record_.map_changes_[position].emplace_back();
        change.key = traced.key;
        change.erase = traced.erase;
        if (traced.value) change.value = as_result(*traced.value);
      }
    }
  }
  return std::move(record_);
}

}  // namespace tenon::internal

namespace tenon {
namespace {

using internal::ContainerJournal;

template <class Container>
auto to_read(const Container& container) {
  return ContainerJournal::of(container).proxy(container);
}

template <class Container>
auto to_change(const Container& container) {
  ContainerJournal::of(container).require_top_level();
  return to_read(container);
}

Array storable_in(const detail::LentContainer& container, const Array& item) {
  return internal::traced(
      [&](internal::Trace&) { return ContainerJournal::of(container).storable(item); });
}

void require_index(size_t index, size_t size) {
  if (index < size) return;
  internal::fail("IndexError", "index {} is out of range for a list of {} items", index, size);
}

void require_items(size_t size) {
  if (size == 0) internal::fail("IndexError", "the list is empty");
}

}  // namespace

size_t TracedList::size() const { return to_read(*list_)->size(); }
Arrays TracedList::items() const { return to_read(*list_)->items(); }

Array TracedList::operator[](size_t index) const {
  require_index(index, size());
  return to_read(*list_)->get(index);
}

Array TracedList::back() const {
  require_items(size());
  return (*this)[size() - 1];
}

void TracedList::set(size_t index, const Array& item) {
  require_index(index, size());
  to_change(*list_)->set(index, storable_in(*list_, item));
}

void TracedList::push_back(const Array& item) {
  to_change(*list_)->append(storable_in(*list_, item));
}

void TracedList::insert(size_t index, const Array& item) {
  if (index != size()) require_index(index, size());
  to_change(*list_)->insert(index, storable_in(*list_, item));
}

void TracedList::erase(size_t index) {
  require_index(index, size());
  to_change(*list_)->erase(index);
}

void TracedList::pop_back() {
  require_items(size());
  erase(size() - 1);
}

void TracedList::clear() {
  while (!empty()) pop_back();
}

std::vector<std::string> TracedMap::keys() const {
  std::vector<std::string> keys = to_read(*map_)->keys();
  std::ranges::sort(keys);
  return keys;
}

bool TracedMap::contains(const std::string& key) const { return to_read(*map_)->contains(key); }

Array TracedMap::operator[](const std::string& key) const {
  const std::optional<Array> item = to_read(*map_)->get(key);
  if (!item) internal::fail("KeyError", "the map has no key \"{}\"", key);
  return *item;
}

NamedArrays TracedMap::items() const {
  NamedArrays all;
  for (const std::string& key : keys()) all.emplace(key, (*this)[key]);
  return all;
}

void TracedMap::set(const std::string& key, const Array& item) {
  to_change(*map_)->set(key, storable_in(*map_, item));
}

bool TracedMap::erase(const std::string& key) { return to_change(*map_)->erase(key); }

}  // namespace tenon
