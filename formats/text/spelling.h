// The names that a printed program gives to its values and sizes, and the text of its types.
#pragma once

#include <unordered_map>

#include "compiler/ir/program.h"

namespace tenon::formats {

class Spelling {
 public:
  // Inputs and their sizes keep their names, unless two have the same.
  explicit Spelling(const compiler::Program& program);

  // A name like `wanted` that nothing else has. Without a usable one, `prefix` and a number.
  std::string fresh(std::string_view wanted, std::string_view prefix);

  // Names the value, and any new symbols in its type, when it is first met.
  const std::string& value(compiler::ValueId id);

  std::string size(const compiler::Dim& dim) const;
  std::string sizes(const compiler::Shape& dims) const;
  std::string type(const compiler::Type& type, bool optional = false) const;

 private:
  std::string claim(const std::string& name);
  void name_symbols(const compiler::Type& type, bool keep_names);

  const compiler::Program& program_;
  std::unordered_map<std::string, int> taken_;  // With the last number that was put after it.
  std::vector<std::string> values_;
  std::map<std::string, compiler::Dim> symbols_;
};

// In backticks if it needs them.
std::string name_text(std::string_view name);

}  // namespace tenon::formats
