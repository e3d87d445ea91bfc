// What a traced function does with the containers that it is lent, and how each call repeats that.
#pragma once

#include <set>

#include "sdk/tracing/trace.h"
#include "tenon/effects/journal.h"
#include "tenon/sdk/containers.h"

namespace tenon::internal {

// Containers are named by their positions among those of a call.
class ContainerRecord {
 public:
  // The tensors that the program takes after the function's own arguments. None if the containers
  // differ from the traced ones in something that the function looked at.
  std::optional<std::vector<Value>> read(const detail::LentContainers& containers) const;

  // Changes all of the containers, or none.
  void commit(const detail::LentContainers& containers, const std::vector<Value>& results) const;

 private:
  friend class ContainerJournal;

  struct Item {
    size_t container;
    std::variant<size_t, std::string> place;
  };

  std::map<size_t, size_t> lengths_;
  std::map<size_t, std::vector<std::string>> keys_;
  std::set<std::pair<size_t, std::string>> absent_keys_;
  std::vector<Item> items_;  // In the order of the program's inputs.

  // A new value is given as its position among the program's results.
  std::map<size_t, effects::ListChanges<Value>> list_changes_;
  std::map<size_t, std::vector<effects::KeyChange<std::string, Value>>> map_changes_;
};

// Serves TracedList and TracedMap on this thread until it is destroyed.
class ContainerJournal {
 public:
  class ListReader;
  class MapReader;

  ContainerJournal(Trace& trace, const detail::LentContainers& containers);
  ContainerJournal(const ContainerJournal&) = delete;
  ContainerJournal& operator=(const ContainerJournal&) = delete;
  ~ContainerJournal();

  // Throws unless the container was lent to the function that is being traced.
  static ContainerJournal& of(const detail::LentContainer& container);

  // The journal's proxies, over the readers.
  auto proxy(const detail::LentList& list);
  auto proxy(const detail::LentMap& map);
  // Throws where a change would not be made exactly once in each call.
  void require_top_level() const;
  // Throws for an array that could not be stored when the function ends.
  Array storable(const Array& item) const;

  // Appends the values that are to be stored to `results`.
  ContainerRecord finish(Arrays& results);

 private:
  size_t position_of(const detail::LentContainer& container) const;
  Array input_for(ContainerRecord::Item item, const Tensor& example);

  Trace& trace_;
  const detail::LentContainers& containers_;
  ContainerJournal* outer_;
  effects::Journal journal_;
  ContainerRecord record_;
  std::map<std::pair<size_t, std::variant<size_t, std::string>>, Array> inputs_;
};

// Which of the containers are one and the same, as text.
std::string aliases_among(const detail::LentContainers& containers);

}  // namespace tenon::internal
