#include "cli/display.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace tenon::cli {

std::string printable(std::string_view text, bool is_multiline) {
  std::string shown;
  for (const unsigned char letter : text) {
    const bool is_layout = is_multiline && (letter == '\n' || letter == '\t');
    const bool is_control = (letter < ' ' || letter == 0x7f) && !is_layout;
    shown += is_control ? fmt::format("\\x{:02x}", letter) : std::string(1, letter);
  }
  return shown;
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tenon::cli
