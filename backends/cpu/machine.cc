#include "backends/cpu/machine.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <sys/syscall.h>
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

struct Candidate {
  std::string_view name, library;
  bool is_supported;
  Extensions extensions = {};
};

struct Registers {
  unsigned eax, ebx, ecx, edx;
};

// For what not every compiler's __builtin_cpu_supports knows.
Registers extended_features(unsigned subleaf) {
  Registers found{};
  __get_cpuid_count(7, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

// Linux lends the tile registers only to a process that has asked for them.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  constexpr unsigned kTileProducts = 1 << 22 | 1 << 25;  // Of bfloat16, and of bytes.
  return (extended_features(0).edx & kTileProducts) == kTileProducts &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

// Best first. The tile kernels have not run on their hardware, so they must be named.
std::vector<Candidate> candidates(std::string_view named) {
  // These also ask whether the system saves the registers.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  const Extensions wide{.vnni = __builtin_cpu_supports("avx512vnni") != 0,
                        .bfloat16 = __builtin_cpu_supports("avx512bf16") != 0};
  return {
      {.name = "amx_emulated",
       .library = "baseline",
       .is_supported = named == "amx_emulated",
       .extensions = {.emulates_amx = true}},
      {.name = "amx",
       .library = "avx512",
       .is_supported = named == "amx" && avx512 && may_use_tiles(),
       .extensions = {.vnni = true, .bfloat16 = true, .amx = true}},
      {.name = "avx512", .library = "avx512", .is_supported = avx512, .extensions = wide},
      {.name = "avx512_plain", .library = "avx512", .is_supported = avx512},
      {.name = "avx_vnni",
       .library = "avx2",
       .is_supported = avx2 && (extended_features(1).eax & bit_AVXVNNI) != 0,
       .extensions = {.vnni = true}},
      {.name = "avx2", .library = "avx2", .is_supported = avx2},
      {.name = "baseline", .library = "baseline", .is_supported = true},
  };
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
        "TENON_CPU_ISA is \"" + std::string(limit) +
        "\"; set it to amx, avx512, avx512_plain, avx_vnni, avx2 or baseline";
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
