// Stands in front of a plugin that needs a vendor's libraries, so that a release links none of
// them. It loads them for the whole process, and then the plugin, which lies in the folder
// `vendor`.
#include <dlfcn.h>

#include <filesystem>

#include "tenon/plugins/backend.h"

namespace {

using namespace tenon::plugins;

std::string& problem() {
  static auto* const text = new std::string;
  return *text;
}

// A backend that only says why it has no device.
struct Missing {
  static Description describe() { return {TENON_BACKEND}; }
  static std::vector<Device> devices() { throw Error("OSError", problem()); }

  Missing(int, const Options&) {}
  static void claim(const Graph&, std::span<Claim>) {}
  static Region compile(const Graph&) { return {}; }
};

void* open_or_note(const char* file, int scope) {
  void* const library = dlopen(file, RTLD_NOW | scope);
  if (!library) problem() = std::string("it needs " TENON_NEEDS " (") + dlerror() + ")";
  return library;
}

decltype(&tenon_plugin) load() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&load), &self);
  const std::filesystem::path own = self.dli_fname;
  if (!open_or_note(TENON_LIBRARY, RTLD_GLOBAL)) return nullptr;
  void* const plugin =
      open_or_note((own.parent_path() / "vendor" / own.filename()).c_str(), RTLD_LOCAL);
  return plugin ? reinterpret_cast<decltype(&tenon_plugin)>(dlsym(plugin, "tenon_plugin"))
                : nullptr;
}

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  static const auto entry = load();
  return entry ? entry(host) : plugin_of<Missing>(host);
}
