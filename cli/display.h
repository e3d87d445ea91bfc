// Text for a terminal and for JSON.
#pragma once

#include <string>
#include <string_view>

namespace tenon::cli {

// With control characters as \xNN, so that a name from a file cannot move the cursor. Line ends
// are kept only if `is_multiline`.
std::string printable(std::string_view text, bool is_multiline = false);

// In quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace tenon::cli
