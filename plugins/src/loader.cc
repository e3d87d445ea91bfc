#include "tenon/plugins/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>

#include "tenon/ffi/error.h"
#include "tenon/ffi/library.h"
#include "tenon/plugins/vocabulary.h"

namespace tenon::plugins {
namespace {

namespace fs = std::filesystem;
using ffi::Error;

std::atomic<bool> exit_has_begun = false;

void write_log(int32_t level, const char* message) {
  const bool warning = level >= TENON_LOG_WARNING;
  if (!warning && !std::getenv("TENON_DEBUG")) return;
  std::fprintf(stderr, "tenon: %s: %s\n", warning ? "warning" : "debug", message);
}

constexpr TenonHost host_that_wants(bool only_scored_devices) {
  return {.struct_size = sizeof(TenonHost),
          .abi_major = TENON_ABI_MAJOR,
          .abi_minor = TENON_ABI_MINOR,
          .vocabulary_version = kVocabularyVersion,
          .log = write_log,
          .wants_only_scored_devices = only_scored_devices};
}
constexpr TenonHost kHost = host_that_wants(false), kHostOfScoredDevices = host_that_wants(true);

// Exit handlers run in reverse order, so one that is added after a library has loaded runs before
// that library's globals are destroyed.
void watch_exit_after_loading(const ffi::Library& library) {
  static std::mutex mutex;
  static auto* const watched = new std::set<void*>;
  const std::lock_guard lock(mutex);
  if (watched->insert(library.native_handle()).second) std::atexit([] { exit_has_begun = true; });
}

[[noreturn]] void pass_over(const std::string& reason) { throw Error("ValueError", reason); }

template <class Struct>
Struct at_host_size(const Struct& theirs) {
  Struct ours{};
  std::memcpy(&ours, &theirs, std::min(theirs.struct_size, sizeof(Struct)));
  ours.struct_size = sizeof(Struct);
  return ours;
}

std::string version_text(uint32_t major, uint32_t minor) {
  return std::to_string(major) + "." + std::to_string(minor);
}

void check_operations(const TenonPlugin& plugin) {
  for (int i = 0; i < plugin.operation_count; ++i) {
    const TenonOperation* operation = plugin.operations ? plugin.operations[i] : nullptr;
    if (!operation || !TENON_HAS(TenonOperation, operation, infer) || !operation->name ||
        !operation->infer || operation->operand_count < 0) {
      pass_over("its custom operation " + std::to_string(i) + " lacks a name or a shape rule");
    }
    if (!std::strchr(operation->name, '.')) {
      pass_over("its custom operation \"" + std::string(operation->name) +
                "\" needs a domain, as in \"com.example.Swish\"");
    }
  }
}

TenonPlugin read_plugin(const TenonPlugin* theirs) {
  if (!theirs) pass_over("its tenon_plugin returned NULL");
  if (TENON_HAS(TenonPlugin, theirs, abi_minor) && theirs->abi_major != TENON_ABI_MAJOR) {
    pass_over("it was built for plugin ABI " + version_text(theirs->abi_major, theirs->abi_minor) +
              ", and this Tenon has ABI " + version_text(TENON_ABI_MAJOR, TENON_ABI_MINOR) +
              "; rebuild it with this Tenon's headers");
  }
  if (!TENON_HAS(TenonPlugin, theirs, compile)) {
    pass_over("its struct_size is " + std::to_string(theirs->struct_size) +
              "; set it to sizeof(TenonPlugin)");
  }
  const TenonPlugin plugin = at_host_size(*theirs);
  if (!plugin.name || !*plugin.name || !plugin.version) pass_over("it lacks a name or a version");
  if (!plugin.devices || !plugin.claim || !plugin.compile) {
    pass_over("it lacks one of the functions devices, claim and compile");
  }
  if (plugin.create_queue && (!plugin.destroy_queue || !plugin.wait)) {
    pass_over("it has create_queue, but lacks destroy_queue or wait");
  }
  check_operations(plugin);
  return plugin;
}

std::vector<TenonDevice> read_devices(const TenonPlugin& plugin) {
  const TenonDevice* const* listed = nullptr;
  int32_t count = 0;
  TenonValue error = tenon_none();
  if (plugin.devices(&listed, &count, &error) != 0) throw Error::adopt(error);
  if (count <= 0 || !listed) pass_over("it has no device");
  std::vector<TenonDevice> devices;
  for (const TenonDevice* device : std::span(listed, count)) {
    if (!device || !TENON_HAS(TenonDevice, device, score) || !device->name) {
      pass_over("one of its devices lacks a struct_size or a name");
    }
    if (device->memory.device_type != kDLCPU &&
        !(plugin.allocate && plugin.release && plugin.copy)) {
      pass_over("its device \"" + std::string(device->name) +
                "\" is not in host memory, but it lacks allocate, release or copy");
    }
    devices.push_back(at_host_size(*device));
  }
  return devices;
}

// `named` is the backend that the user has chosen, if any.
void load(Candidate& candidate, const TenonHost& host, std::string_view named) {
  if (access(candidate.path.c_str(), F_OK) != 0) pass_over(std::generic_category().message(errno));
  const ffi::Library library = ffi::Library::open(candidate.path);
  const auto entry = library.find<decltype(tenon_plugin)>("tenon_plugin");
  if (!entry) pass_over("it does not export tenon_plugin, so it is not a Tenon plugin");
  candidate.plugin = read_plugin(entry(&host));
  if (const TenonPlugin& plugin = candidate.plugin;
      !named.empty() && plugin.name != named && plugin.allocate && plugin.abi_minor >= 1) {
    pass_over("it is the backend \"" + std::string(plugin.name) +
              "\", whose driver was not started, since another is named");
  }
  candidate.devices = read_devices(candidate.plugin);
  watch_exit_after_loading(library);
}

Candidate load_for(const TenonHost& host, const std::string& path, std::string_view named = {}) {
  // Absolute, because dlopen looks for a bare name on the system's path.
  Candidate candidate{fs::absolute(path.empty() ? "." : path)};
  try {
    load(candidate, host, named);
  } catch (const std::exception& error) {
    candidate.problem = *error.what() ? error.what() : "it failed without a message";
  }
  return candidate;
}

class Search {
 public:
  Search(const TenonHost& host, std::string_view named) : host_(host), named_(named) {}

  void visit(const fs::path& given) {
    std::error_code failure;
    const fs::path path = fs::absolute(given, failure);
    if (std::count(found_.searched.begin(), found_.searched.end(), path.string())) return;
    found_.searched.push_back(path);
    if (fs::is_directory(path, failure)) return visit_folder(path);
    try_file(path);
  }

  // For a place that the user did not name, whose absence is nobody's mistake.
  void visit_if_present(const fs::path& folder) {
    std::error_code failure;
    if (fs::exists(folder, failure)) return visit(folder);
    found_.searched.push_back(folder);
  }

  Discovery finish() && { return std::move(found_); }

 private:
  void visit_folder(const fs::path& folder) {
    std::error_code failure;
    std::set<fs::path> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
      std::error_code ignored;
      if (entry.path().extension() == ".so" && !entry.is_directory(ignored)) files.insert(entry);
    }
    if (failure) found_.candidates.push_back({folder, failure.message()});
    for (const fs::path& file : files) try_file(file);
  }

  void try_file(const fs::path& path) {
    std::error_code failure;
    const fs::path real = fs::canonical(path, failure);
    if (!tried_.insert(failure ? path : real).second) return;
    Candidate candidate = load_for(host_, path, named_);
    for (const Candidate& earlier : found_.candidates) {
      if (!candidate.usable() || !earlier.usable()) continue;
      if (const std::string name = candidate.plugin.name; name == earlier.plugin.name) {
        candidate.problem =
            "the name \"" + name + "\" is taken by " + earlier.path + ", which came first";
      }
    }
    found_.candidates.push_back(std::move(candidate));
  }

  const TenonHost& host_;
  const std::string_view named_;
  Discovery found_;
  std::set<fs::path> tried_;
};

// An empty entry does not mean the working directory, as it does in PATH.
std::vector<std::string> environment_paths() {
  const char* variable = std::getenv("TENON_PLUGIN_PATH");
  std::vector<std::string> paths;
  for (std::string_view rest = variable ? variable : ""; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(':'));
    if (!entry.empty()) paths.emplace_back(entry);
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  return paths;
}

// Worked out as this code loads, since a library's path may be relative to that moment's folder.
fs::path find_installed_folder() {
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(&kHost, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool in_library = map && *map->l_name;
  std::error_code failure;
  const fs::path holder = fs::canonical(in_library ? map->l_name : "/proc/self/exe", failure);
  return failure ? fs::path() : holder.parent_path().parent_path() / "lib/tenon/plugins";
}

const fs::path& installed_folder() {
  static const auto* const folder = new fs::path(find_installed_folder());
  return *folder;
}

[[gnu::constructor]] void find_installed_folder_early() { installed_folder(); }

Discovery discover_for(const TenonHost& host, std::span<const std::string> paths,
                       std::string_view named = {}) {
  Search search(host, named);
  for (const std::string& path : paths) {
    if (!path.empty()) search.visit(path);
  }
  for (const std::string& path : environment_paths()) search.visit(path);
  if (!installed_folder().empty()) search.visit_if_present(installed_folder());
  return std::move(search).finish();
}

}  // namespace

const Candidate& Discovery::at(std::string_view name) const {
  std::string usable, passed_over;
  for (const Candidate& candidate : candidates) {
    if (!candidate.usable()) {
      passed_over += "\n  passed over " + candidate.path + ": " + candidate.problem;
    } else if (candidate.plugin.name == name) {
      return candidate;
    } else {
      usable += (usable.empty() ? "" : ", ") + std::string(candidate.plugin.name);
    }
  }
  std::string message = "there is no backend named \"" + std::string(name) + "\"";
  if (!usable.empty()) message += "; there are: " + usable;
  for (const std::string& place : searched) message += "\n  looked in " + place;
  throw Error("KeyError", message + passed_over +
                              "\n  to add a plugin, put its file or folder on TENON_PLUGIN_PATH");
}

Candidate load_plugin(const std::string& path) { return load_for(kHost, path); }

Discovery discover(std::span<const std::string> paths) { return discover_for(kHost, paths); }

Discovery discover_scored(std::span<const std::string> paths) {
  return discover_for(kHostOfScoredDevices, paths);
}

Discovery discover_beside(std::string_view backend, std::span<const std::string> paths) {
  return discover_for(kHost, paths, backend.substr(0, backend.find(':')));
}

bool exiting() { return exit_has_begun; }

}  // namespace tenon::plugins
