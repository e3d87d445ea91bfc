// A JSON tree takes up to 80 times the memory of its text, and copying one recurses. So a reader
// that builds a tree first has the text measured.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon::formats {

// Why the text is past a limit, as in "nests deeper than the limit of 64". Nothing if it is within
// them as far as it is valid.
std::optional<std::string> json_excess(std::string_view text);

}  // namespace tenon::formats
