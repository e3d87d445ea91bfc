// C source as a sequence of words and punctuation.
#pragma once

#include <string>
#include <string_view>

namespace tenon::ffi::detail {

// Passes over comments, preprocessor lines, attributes and other words that do not affect a call.
class CTokens {
 public:
  explicit CTokens(std::string_view text);

  // Empty at the end.
  std::string_view peek() const { return token_; }
  bool at_word() const;
  std::string_view take();
  bool take_if(std::string_view token);
  void expect(std::string_view token);

  // At an opening bracket of any kind: passes over all up to its partner.
  void skip_brackets();

  // Throws a ValueError about the current token.
  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_expecting(const std::string& wanted) const;

 private:
  void skip_space();
  void scan();
  void advance();
  void scan_past_brackets();

  std::string_view text_;
  size_t position_ = 0;  // Just past the current token.
  std::string_view token_;
};

}  // namespace tenon::ffi::detail
