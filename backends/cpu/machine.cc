#include "backends/cpu/machine.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "tenon/ffi/library.h"
#include "tenon/plugins/backend.h"

namespace tenon::cpu {
namespace {

std::string kernel_folder() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&kernel_folder), &self);
  const std::unique_ptr<char, decltype(&free)> real(realpath(self.dli_fname, nullptr), free);
  const std::string path = real ? real.get() : self.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + "cpu/";
}

const Kernels* load_kernels(const std::string& path) {
  const auto entry =
      ffi::Library::open(path).find<decltype(tenon_cpu_kernels)>("tenon_cpu_kernels");
  if (!entry) throw ffi::Error("OSError", path + ": it holds no kernels");
  return entry();
}

std::vector<InstructionSet> load_instruction_sets() {
  // These also ask whether the system saves the registers.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  const std::pair<std::string, bool> known[] = {
      {"avx512", avx512}, {"avx2", avx2}, {"baseline", true}};

  const char* const limit = std::getenv("TENON_CPU_ISA");
  bool allowed = !limit || !*limit;
  std::vector<InstructionSet> loaded;
  std::string problems;
  for (const auto& [name, supported] : known) {
    allowed = allowed || name == limit;
    if (!allowed || !supported) continue;
    try {
      loaded.push_back({name, load_kernels(kernel_folder() + name + ".so")});
    } catch (const ffi::Error& error) {
      problems += std::string("\n    ") + error.what();
    }
  }
  if (!allowed) {
    const std::string problem =
        "TENON_CPU_ISA is \"" + std::string(limit) + "\"; set it to avx512, avx2 or baseline";
    plugins::log_message(TENON_LOG_WARNING, "the cpu backend is off: " + problem);
    throw ffi::Error("ValueError", problem);
  }
  if (loaded.empty()) throw ffi::Error("OSError", "none of its kernel libraries loads:" + problems);
  if (!problems.empty())
    plugins::log_message(TENON_LOG_WARNING,
                         "the cpu backend goes without some of its kernels:" + problems);
  return loaded;
}

}  // namespace

const std::vector<InstructionSet>& instruction_sets() {
  static const auto* const sets = new std::vector(load_instruction_sets());
  return *sets;
}

int64_t cache_bytes() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 4 << 20);
  return bytes;
}

}  // namespace tenon::cpu
