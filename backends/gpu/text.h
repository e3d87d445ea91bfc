// Putting source code together.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tenon::gpu {

struct Piece {
  Piece(const char* words) : text(words) {}
  Piece(std::string words) : text(std::move(words)) {}
  Piece(std::integral auto number) : text(std::to_string(number)) {}

  std::string text;
};

// Each `$` takes the next piece, and `$0` to `$9` the piece of that number. C is too full of braces
// for a format string.
std::string substitute(std::string_view pattern, std::initializer_list<Piece> pieces);

template <class... Pieces>
std::string splice(std::string_view pattern, const Pieces&... pieces) {
  return substitute(pattern, {Piece(pieces)...});
}

}  // namespace tenon::gpu
