#include "backends/gpu/text.h"

#include <cctype>

namespace tenon::gpu {

std::string substitute(std::string_view pattern, std::initializer_list<Piece> pieces) {
  std::string text;
  size_t next = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      text += pattern[i];
    } else if (i + 1 < pattern.size() && std::isdigit(pattern[i + 1])) {
      text += pieces.begin()[pattern[++i] - '0'].text;
    } else {
      text += pieces.begin()[next++].text;
    }
  }
  return text;
}

}  // namespace tenon::gpu
