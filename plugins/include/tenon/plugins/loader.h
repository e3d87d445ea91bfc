// Finding and loading plugins: the host's side of abi.h.
#ifndef TENON_PLUGINS_LOADER_H_
#define TENON_PLUGINS_LOADER_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/plugins/abi.h"

namespace tenon::plugins {

// One file that was tried. Only `path` and `problem` are meaningful if it did not load.
struct Candidate {
  std::string path;
  std::string problem;   // Why it was passed over; empty if it is usable.
  TenonPlugin plugin{};  // At the host's own size, with zeros for fields that the plugin lacks.
  std::vector<TenonDevice> devices;

  bool usable() const { return problem.empty(); }
};

struct Discovery {
  std::vector<std::string> searched;
  std::vector<Candidate> candidates;

  // The usable plugin of that name. Throws an Error that lists where it looked, and each file
  // that it passed over with the reason.
  const Candidate& at(std::string_view name) const;
};

// Tries `paths` (files or folders), then those on TENON_PLUGIN_PATH, then the folder beside the
// installed library. Of two plugins with one name, the first wins.
Discovery discover(std::span<const std::string> paths = {});

// The same for a model that names no backend. A plugin with no device that has a score may then
// stay out, and save starting its driver.
Discovery discover_scored(std::span<const std::string> paths = {});

// The same for a model that names a backend, as "name" or "name:device". Other plugins with memory
// of their own take no part in such a model, so from ABI 1.1 on they are not asked for their
// devices.
Discovery discover_beside(std::string_view backend, std::span<const std::string> paths = {});

// Tries one file, whatever its name.
Candidate load_plugin(const std::string& path);

// Whether the process has begun to exit, after which no plugin may be called.
bool exiting();

}  // namespace tenon::plugins

#endif  // TENON_PLUGINS_LOADER_H_
