#include "ffi/src/c_tokens.h"

#include <algorithm>

#include "tenon/ffi/error.h"

namespace tenon::ffi::detail {
namespace {

constexpr std::string_view ignored_words[] = {
    "extern",     "static",       "inline",    "register", "volatile",  "restrict",
    "__restrict", "__restrict__", "_Nullable", "_Nonnull", "_Noreturn", "__extension__",
    "noexcept",   "__THROW",      "__THROWNL", "__wur",    "\"C\""};

// These may be followed by a group in parentheses.
constexpr std::string_view attribute_prefixes[] = {"__attribute", "__attr_", "__nonnull"};

bool is_word_letter(char letter) {
  return letter == '_' || letter == '"' || (letter >= '0' && letter <= '9') ||
         (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

}  // namespace

CTokens::CTokens(std::string_view text) : text_(text) { advance(); }

bool CTokens::at_word() const { return !token_.empty() && is_word_letter(token_[0]); }

std::string_view CTokens::take() {
  const std::string_view taken = token_;
  advance();
  return taken;
}

bool CTokens::take_if(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void CTokens::expect(std::string_view token) {
  if (!take_if(token)) fail_expecting("'" + std::string(token) + "'");
}

void CTokens::skip_brackets() {
  scan_past_brackets();
  position_ -= token_.size();
  advance();
}

void CTokens::fail(const std::string& cause) const {
  const std::string_view before = text_.substr(0, position_ - token_.size());
  const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
  const size_t column = before.size() - before.rfind('\n');  // npos acts as -1.
  throw Error("ValueError", "line " + std::to_string(line) + ", column " + std::to_string(column) +
                                " of the C declaration: " + cause);
}

void CTokens::fail_expecting(const std::string& wanted) const {
  fail("expected " + wanted + ", not " +
       (token_.empty() ? "the end" : "'" + std::string(token_.substr(0, 60)) + "'"));
}

void CTokens::skip_space() {
  const auto skip_past = [&](std::string_view end, size_t from) {
    const size_t found = text_.find(end, position_ + from);
    position_ = found == std::string_view::npos ? text_.size() : found + end.size();
  };
  while (true) {
    position_ = std::min(text_.find_first_not_of(" \t\r\n\f\v", position_), text_.size());
    const std::string_view rest = text_.substr(position_);
    if (rest.starts_with("/*")) {
      skip_past("*/", 2);
    } else if (rest.starts_with("[[")) {
      skip_past("]]", 2);
    } else if (rest.starts_with("//") || rest.starts_with("#")) {
      skip_past("\n", 1);
    } else if (rest.starts_with("\xEF\xBB\xBF")) {  // A byte order mark.
      position_ += 3;
    } else {
      return;
    }
  }
}

void CTokens::scan() {
  skip_space();
  const std::string_view rest = text_.substr(position_);
  // A letter outside ASCII stays whole, so that a message can quote it.
  const auto is_wide = [](char letter) { return (letter & 0x80) != 0; };
  size_t length = std::find_if_not(rest.begin(), rest.end(), is_word_letter) - rest.begin();
  if (length == 0) length = std::find_if_not(rest.begin(), rest.end(), is_wide) - rest.begin();
  if (length == 0) length = rest.starts_with("...") ? 3 : 1;
  token_ = rest.substr(0, length);
  position_ += token_.size();
}

void CTokens::advance() {
  scan();
  while (true) {
    const bool is_attribute =
        std::any_of(std::begin(attribute_prefixes), std::end(attribute_prefixes),
                    [&](std::string_view prefix) { return token_.starts_with(prefix); });
    if (!is_attribute &&
        std::count(std::begin(ignored_words), std::end(ignored_words), token_) == 0)
      return;
    scan();
    if (is_attribute && token_ == "(") scan_past_brackets();
  }
}

void CTokens::scan_past_brackets() {
  size_t depth = 0;
  do {
    if (token_.empty()) fail_expecting("a closing bracket");
    if (token_ == "(" || token_ == "[" || token_ == "{") ++depth;
    if (token_ == ")" || token_ == "]" || token_ == "}") --depth;
    scan();
  } while (depth > 0);
}

}  // namespace tenon::ffi::detail
