// XXH3's 128-bit hash, as 32 hexadecimal digits. It guards against accidents, and not against
// someone who makes two inputs collide.
#pragma once

#include <string>
#include <string_view>

namespace tenon::formats {

inline constexpr size_t kDigestLength = 32;

std::string digest_of(std::string_view bytes);
// The same for the start of a mapped file, whose pages it drops as it goes.
std::string digest_of_mapping(std::string_view bytes);

}  // namespace tenon::formats
