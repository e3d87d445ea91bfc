// What the host lends to all the backends of one model.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tenon/plugins/abi.h"

namespace tenon::runtime {

// Keeps bytes between processes. Threads may share it.
class Store {
 public:
  struct Entry {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };

  virtual ~Store() = default;

  // Both give nothing for an entry that is absent or damaged, or cannot be written.
  virtual std::optional<Entry> find(std::string_view key) = 0;
  virtual std::optional<Entry> keep(std::string_view key, std::string_view bytes) = 0;

  // A short text that stands for the bytes, or for a file's, in a key.
  virtual std::string fingerprint(std::string_view bytes) = 0;
  virtual std::string fingerprint_file(const std::string& path) = 0;
};

// By the name of a symbol.
using LikelySizes = std::map<std::string, int64_t>;

struct Services {
  std::shared_ptr<const TenonThreads> threads;  // If null, the option "threads" says how many.
  std::shared_ptr<Store> store;                 // Null if the user has asked for no cache.
  LikelySizes likely_sizes;
};

}  // namespace tenon::runtime
