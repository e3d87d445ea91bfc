// Splits `.tn` text into tokens, one at a time.
#pragma once

#include <string>
#include <string_view>

#include "compiler/infer/syntax.h"

namespace tenon::formats {

struct Token {
  enum class Kind { kEnd, kSymbol /* punctuation or a keyword */, kName, kNumber, kText };

  Kind kind = Kind::kEnd;
  std::string text;  // Without quotes and escapes.
  compiler::Place place;
  bool starts_line = false;
};

class Lexer {
 public:
  explicit Lexer(const compiler::Source& source) : source_(source), rest_(source.text) {}

  // Throws a compiler::Error that shows the line.
  Token next();
  [[noreturn]] void fail_at(compiler::Place place, std::string_view message) const;

 private:
  std::string_view take(size_t count);
  bool skip_space();
  std::string quoted();

  const compiler::Source& source_;
  std::string_view rest_;
  compiler::Place place_;
};

// Whether a name can be written without backticks.
bool is_plain_name(std::string_view name);

// Text as a token that reads back as the same bytes, on one line.
std::string quote(std::string_view text, char mark = '"');

}  // namespace tenon::formats
