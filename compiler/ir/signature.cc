#include "compiler/ir/signature.h"

#include <algorithm>

namespace tenon::compiler {

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(text.size(), words.back().size() + 1));
  }
  return words;
}

void check_signature(const Application& call) {
  const plugins::Word& word = call.op.word;
  const size_t named = split_words(word.operands).size(), given = call.operands.size();
  const bool repeats = word.operands.ends_with('*');
  const size_t least = named - (repeats || word.operands.ends_with('?'));
  if (given < least || (given > named && !repeats)) {
    fail("takes the operands ({}), but was given {}", word.operands, given);
  }

  const std::vector<std::string_view> declared = split_words(word.attributes);
  for (const std::string_view entry : declared) {
    const std::string_view name = entry.substr(0, entry.find(':'));
    const std::string_view kind = entry.substr(name.size() + 1);
    if (kind == "int") call.attributes.integer(name);
    if (kind == "ints") call.attributes.integers(name);
    if (kind == "size") call.attributes.dim(name);
    if (kind == "sizes") call.attributes.dims(name);
    if (kind == "real") call.attributes.real(name);
    if (kind == "text") call.attributes.text(name);
  }
  if (call.attributes.size() != declared.size()) {
    fail("takes only the attributes ({})", word.attributes);
  }
}

}  // namespace tenon::compiler
