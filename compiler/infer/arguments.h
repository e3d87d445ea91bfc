// Matching positional and keyword arguments with parameters, as Python does.
#pragma once

#include "compiler/infer/term.h"

namespace tenon::compiler {

struct Parameter {
  std::string_view name;
  bool is_optional = false;
  bool repeats = false;  // Takes the other positional arguments, as a tuple.
};

// Reads a list such as "x axis? rest*".
std::vector<Parameter> parameters_in(std::string_view words);

class Arguments {
 public:
  // Throws, naming `function`, for an argument that is missing, unknown or given twice.
  Arguments(std::string_view function, std::span<const Parameter> parameters, const Terms& given);

  // Null for an optional parameter that was not given.
  const Term* find(size_t position) const;
  const Term& operator[](size_t position) const { return *matched_[position]; }
  // Null also if it is `none`.
  const Term* given(size_t position) const;

 private:
  std::vector<std::optional<Term>> matched_;
};

}  // namespace tenon::compiler
