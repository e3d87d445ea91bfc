// Prints operations.md.
#include <iostream>
#include <span>

#include "tenon/plugins/vocabulary.h"

namespace {

using tenon::plugins::Word;

void print(const char* title, std::span<const Word> words) {
  const auto code = [](std::string_view text) {
    return text.empty() ? "" : "`" + std::string(text) + "`";
  };
  std::cout << "\n## " << title
            << "\n\n| Name | Operands | Attributes | Meaning |\n|---|---|---|---|\n";
  for (const Word& word : words) {
    std::cout << "| " << code(word.name) << " | " << code(word.operands) << " | "
              << code(word.attributes) << " | ";
    for (const char letter : word.meaning) std::cout << (letter == '*' ? "\\" : "") << letter;
    std::cout << " |\n";
  }
}

}  // namespace

int main() {
  std::cout << "# Operations\n\nVersion " << tenon::plugins::kVocabularyVersion
            << R"( of the vocabulary that backends are offered. This page is generated:
`tools/bazel run //docs:vocabulary_page > docs/operations.md`.

A backend that has the primitives runs every model. A composite that no backend claims is decomposed.
Unless a row says otherwise, operands and result have one dtype, axes count from zero, integer
arithmetic wraps, and elementwise operands broadcast as in NumPy. A last operand that ends in `?` is
optional, and one in `*` repeats. An attribute of the kind `size` or `sizes` may be symbolic.
)";
  print("Primitives", tenon::plugins::kPrimitives);
  print("Composites", tenon::plugins::kComposites);
}
