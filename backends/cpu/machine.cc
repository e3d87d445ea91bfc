#include "backends/cpu/machine.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/processors/candidates.h"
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

Kernels load_kernels(const Candidate& candidate) {
  const std::string path = kernel_folder() + std::string(candidate.library) + ".so";
  const auto fill =
      ffi::Library::open(path).find<decltype(tenon_cpu_fill_kernels)>("tenon_cpu_fill_kernels");
  if (!fill) throw ffi::Error("OSError", path + ": it holds no kernels");
  Kernels kernels;
  fill(&candidate.extensions, &kernels);
  return kernels;
}

std::string features_of(const Extensions& has) {
  return std::to_string(cache_bytes()) + (has.vnni ? " vnni" : "") + (has.bfloat16 ? " bf16" : "");
}

std::vector<InstructionSet> load_instruction_sets() {
  const char* const variable = std::getenv("TENON_CPU_ISA");
  const std::string_view limit = variable ? variable : "";
  bool allowed = limit.empty();
  std::vector<InstructionSet> loaded;
  std::string problems;
  for (const Candidate& candidate : candidates(limit)) {
    allowed = allowed || candidate.name == limit;
    if (!allowed || !candidate.is_supported) continue;
    try {
      loaded.push_back({std::string(candidate.name), load_kernels(candidate),
                        features_of(candidate.extensions)});
    } catch (const ffi::Error& error) {
      problems += std::string("\n    ") + error.what();
    }
  }
  if (!allowed) {
    const std::string problem =
        "TENON_CPU_ISA is \"" + std::string(limit) + "\"; set it to " + kCandidateNames;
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
