#include "compiler/infer/syntax.h"

#include <fmt/format.h>

#include <algorithm>

namespace tenon::compiler {
namespace {

constexpr int kShownAroundCaret = 70;

std::string_view line_of(std::string_view text, int line) {
  for (; line > 1; --line) {
    const size_t end = text.find_first_of("\r\n");
    if (end == text.npos) return {};
    text.remove_prefix(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

}  // namespace

std::string Source::locate(Place place) const {
  return fmt::format("{}{}{}:{}", path, path.empty() ? "" : ":", place.line, place.column);
}

std::string Source::describe(Place place, std::string_view message) const {
  const int first = std::max(1, place.column - kShownAroundCaret);
  std::string shown;
  int column = 0;
  for (const unsigned char byte : line_of(text, place.line)) {
    column += (byte & 0xc0) != 0x80;
    if (column > place.column + kShownAroundCaret) break;
    if (column >= first) shown += byte < ' ' || byte == 0x7f ? ' ' : byte;
  }
  const size_t end = std::min(message.find('\n'), message.size());
  return fmt::format("{}: {}\n{:5} | {}\n      | {:>{}}{}", locate(place), message.substr(0, end),
                     place.line, shown, '^', place.column - first + 1, message.substr(end));
}

}  // namespace tenon::compiler
