#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "tenon/sdk/model.h"

namespace tenon::cli {

using Sizes = std::map<std::string, int64_t>;

// MODEL, and the flags that say how to load it.
class ModelArguments {
 public:
  Flags flags();

  Options options() const;
  // Prints the model's warnings. `likely` adds to --likely-size.
  Model load(const Sizes& likely = {}) const;

 private:
  std::string path_;
  Options options_;
  std::vector<std::string> state_, settings_, likely_sizes_;
  std::optional<uint64_t> memory_budget_, cache_limit_;
  bool unoptimised_ = false;
};

// The two sides of each "NAME=VALUE". Throws a UsageError that names `flag`.
std::map<std::string, std::string> split_pairs(const std::vector<std::string>& pairs,
                                               const std::string& flag);
// The same for "NAME=N".
Sizes parse_sizes(const std::vector<std::string>& pairs, const std::string& flag);

}  // namespace tenon::cli
