#include "formats/cache/digest.h"

#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cinttypes>
#include <cstdio>

namespace tenon::formats {
namespace {

std::string in_hexadecimal(XXH128_hash_t hash) {
  char digits[kDigestLength + 1];
  std::snprintf(digits, sizeof digits, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digits;
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  return in_hexadecimal(XXH3_128bits(bytes.data(), bytes.size()));
}

std::string digest_of_mapping(std::string_view bytes) {
  constexpr size_t kPiece = 16 << 20;
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (size_t start = 0; start < bytes.size(); start += kPiece) {
    const std::string_view piece = bytes.substr(start, kPiece);
    XXH3_128bits_update(&state, piece.data(), piece.size());
    madvise(const_cast<char*>(piece.data()), piece.size(), MADV_DONTNEED);
  }
  return in_hexadecimal(XXH3_128bits_digest(&state));
}

}  // namespace tenon::formats
