#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// Throws unless the operands and attributes are those that the operation's word lists.
void check_signature(const Application& call);

// The operand names or the `name:kind` pairs of a word.
std::vector<std::string_view> split_words(std::string_view text);

}  // namespace tenon::compiler
