#include "formats/text/lexer.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "compiler/ir/error.h"

namespace tenon::formats {
namespace {

constexpr std::string_view kKeywords[] = {"as",  "break", "continue", "else", "false",
                                          "fn",  "for",   "if",       "in",   "inf",
                                          "nan", "none",  "return",   "true", "while"};
constexpr std::string_view kLongSymbols[] = {
    "...", "->", "+=", "-=", "*=", "/=", "==", "!=", "<=", ">=", "**", "//"};
constexpr std::string_view kShortSymbols = "()[]{},:;.=+-*/%@&|^~<>?";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word(char c) { return is_letter(c) || is_digit(c); }
bool is_continuation(char c) { return (c & 0xc0) == 0x80; }
bool is_keyword(std::string_view word) { return std::ranges::count(kKeywords, word); }

size_t skip_while(std::string_view text, size_t from, bool (*holds)(char)) {
  return std::find_if_not(text.begin() + from, text.end(), holds) - text.begin();
}

// Letters that follow are part of it, so that `1e` and `2x` are refused whole.
size_t number_length(std::string_view text) {
  size_t end = skip_while(text, 0, is_digit);
  if (text.substr(end).starts_with('.') && !text.substr(end).starts_with("...")) ++end;
  end = skip_while(text, end, is_word);
  const bool has_exponent = text[end - 1] == 'e' || text[end - 1] == 'E';
  if (has_exponent && end < text.size() && (text[end] == '-' || text[end] == '+')) {
    end = skip_while(text, end + 1, is_word);
  }
  return end;
}

std::string describe_character(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text[0]);
  if (byte < ' ' || byte == 0x7f) return fmt::format("the byte 0x{:02x} cannot stand here", byte);
  if (byte == '\'') return "text goes in double quotes";
  if (byte < 0x80) return fmt::format("{} has no meaning here", text[0]);
  return fmt::format(
      "\"{}\" is not ASCII, so it may stand only in a comment, in text, or in a name in backticks",
      text.substr(0, std::min<size_t>(skip_while(text, 1, is_continuation), 4)));
}

}  // namespace

void Lexer::fail_at(compiler::Place place, std::string_view message) const {
  throw compiler::Error(source_.describe(place, message));
}

std::string_view Lexer::take(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(taken.size());
  place_.column += std::ranges::count_if(taken, std::not_fn(is_continuation));
  return taken;
}

// Returns whether a line ended.
bool Lexer::skip_space() {
  const int line = place_.line;
  while (!rest_.empty()) {
    if (rest_[0] == '\n' || rest_[0] == '\r') {
      take(rest_.starts_with("\r\n") ? 2 : 1);
      place_ = {place_.line + 1, 1};
    } else if (rest_[0] == '#') {
      take(std::ranges::find_first_of(rest_, std::string_view("\r\n")) - rest_.begin());
    } else if (rest_[0] == ' ' || rest_[0] == '\t') {
      take(1);
    } else {
      break;
    }
  }
  return place_.line != line;
}

std::string Lexer::quoted() {
  const compiler::Place start = place_;
  const char mark = take(1)[0];
  std::string text;
  while (!rest_.empty() && rest_[0] != '\n' && rest_[0] != '\r') {
    const compiler::Place here = place_;
    const char c = take(1)[0];
    if (c == mark) return text;
    if (c != '\\') {
      text += c;
      continue;
    }
    const std::string_view escape = take(rest_.starts_with('x') ? 3 : 1);
    unsigned char byte = 0;
    if (escape.size() == 3 &&
        std::from_chars(escape.begin() + 1, escape.end(), byte, 16).ptr == escape.end()) {
      text += byte;
    } else if (escape == "n" || escape == "\\" || escape == "\"" || escape == "`") {
      text += escape == "n" ? '\n' : escape[0];
    } else {
      fail_at(here, R"(the escapes are \\, \", \`, \n and \xHH)");
    }
  }
  fail_at(start, fmt::format("this {} is not closed on its line", mark));
}

Token Lexer::next() {
  using Kind = Token::Kind;
  const compiler::Place after_previous = place_;
  const bool starts_line = skip_space();
  if (rest_.empty()) return {Kind::kEnd, {}, after_previous, true};
  const auto token = [&, place = place_](Kind kind, std::string_view text) {
    return Token{kind, std::string(text), place, starts_line};
  };

  const char first = rest_[0];
  if (first == '"' || first == '`')
    return token(first == '"' ? Kind::kText : Kind::kName, quoted());
  if (is_digit(first) || (first == '.' && rest_.size() > 1 && is_digit(rest_[1]))) {
    return token(Kind::kNumber, take(number_length(rest_)));
  }
  if (is_letter(first)) {
    const std::string_view word = take(skip_while(rest_, 0, is_word));
    return token(is_keyword(word) ? Kind::kSymbol : Kind::kName, word);
  }
  for (const std::string_view symbol : kLongSymbols) {
    if (rest_.starts_with(symbol)) return token(Kind::kSymbol, take(symbol.size()));
  }
  if (kShortSymbols.find(first) == kShortSymbols.npos) fail_at(place_, describe_character(rest_));
  return token(Kind::kSymbol, take(1));
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_word) &&
         !is_keyword(name);
}

std::string quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  for (const unsigned char byte : text) {
    if (byte == mark || byte == '\\') quoted += '\\';
    if (byte < ' ' || byte == 0x7f) {
      quoted += byte == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
    } else {
      quoted += byte;
    }
  }
  return quoted + mark;
}

}  // namespace tenon::formats
