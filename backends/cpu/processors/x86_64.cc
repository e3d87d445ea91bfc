#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/cpu/processors/candidates.h"

namespace tenon::cpu {
namespace {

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

}  // namespace

const char* const kCandidateNames = "amx, avx512, avx512_plain, avx_vnni, avx2 or baseline";

// The tile kernels have not run on their hardware, so they must be named.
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

}  // namespace tenon::cpu
