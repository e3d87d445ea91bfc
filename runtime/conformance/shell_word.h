#pragma once

#include <algorithm>
#include <cctype>
#include <cstring>
#include <string>

namespace tenon::conformance {

// The text as one word of a command that is printed for the user to paste.
inline std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || std::strchr("/._-=", c); };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

}  // namespace tenon::conformance
