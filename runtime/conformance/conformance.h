// Checks all that a plugin claims against the reference backend.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/host/region_call.h"

namespace tenon::conformance {

// Loads a model with this plugin's file and this "name:device" first, and runs it once.
using ModelRun = std::function<void(const std::string& file, const std::string& backend,
                                    const runtime::RegionWatcher& watcher)>;

struct Options {
  std::string plugin;  // A file, or the name of a backend that discovery finds.
  int device = 0;
  std::map<std::string, std::string> backend_options;
  // Each is "operation", "operation/dtype" or "operation/dtype/number". Empty allows all.
  std::vector<std::string> only;
  // For each operation in its main dtype. Other common dtypes get a third, and rare ones an eighth.
  int cases = 24;
  int part = 1, parts = 1;   // Several processes can share the operations out.
  int timeout_seconds = 60;  // For one call of the plugin.
  // If set, the regions of that model are checked, and no cases are made up.
  ModelRun run_model;
};

// Prints a report, and returns whether the plugin passed. The plugin runs in a child process, so
// call this before the process has started threads or loaded plugins.
bool check(const Options& options);

}  // namespace tenon::conformance
