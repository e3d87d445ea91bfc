#include <sys/auxv.h>

#include "backends/cpu/processors/candidates.h"

namespace tenon::cpu {

const char* const kCandidateNames = "neon_bf16, neon_dot or baseline";

std::vector<Candidate> candidates(std::string_view) {
  // Linux's bits, which an older C library does not name.
  constexpr unsigned long kDotProducts = 1 << 20, kMixedDotProducts = 1 << 13, kBfloat16 = 1 << 14;
  const bool has_dots = getauxval(AT_HWCAP) & kDotProducts;
  const unsigned long later = getauxval(AT_HWCAP2);
  return {
      {.name = "neon_bf16",
       .library = "baseline",
       .is_supported = has_dots && (later & kBfloat16),
       .extensions = {.vnni = (later & kMixedDotProducts) != 0,
                      .signed_dots = true,
                      .bfloat16 = true}},
      {.name = "neon_dot",
       .library = "baseline",
       .is_supported = has_dots,
       .extensions = {.signed_dots = true}},
      {.name = "baseline", .library = "baseline", .is_supported = true},
  };
}

}  // namespace tenon::cpu
