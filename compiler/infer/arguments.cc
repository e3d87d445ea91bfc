#include "compiler/infer/arguments.h"

#include <algorithm>

#include "compiler/ir/signature.h"

namespace tenon::compiler {
namespace {

// A last parameter of this name takes unknown keywords too, for the function that they are meant
// for.
constexpr std::string_view kPassedOn = "arguments";

std::string heading(std::string_view function, std::span<const Parameter> parameters) {
  std::string names;
  for (const Parameter& parameter : parameters) {
    names += fmt::format("{}{}{}", names.empty() ? "" : ", ", parameter.name,
                         parameter.repeats ? "..." : "");
  }
  return fmt::format("{}({})", function, names);
}

}  // namespace

std::vector<Parameter> parameters_in(std::string_view words) {
  std::vector<Parameter> parameters;
  for (const std::string_view word : split_words(words)) {
    parameters.push_back(
        {word.substr(0, word.find_first_of("?*:")), word.ends_with('?'), word.ends_with('*')});
  }
  return parameters;
}

Arguments::Arguments(std::string_view function, std::span<const Parameter> parameters,
                     const Terms& given)
    : matched_(parameters.size()) {
  size_t next = 0;
  Terms rest;
  for (const Term& argument : given) {
    const auto* keyword = argument.known.get_if<abstract::Keyword>();
    if (!keyword) {
      if (next < parameters.size() && matched_[next]) {
        fail("{} is given {} twice", heading(function, parameters), parameters[next].name);
      }
      if (next == parameters.size()) {
        fail("{} is given {} arguments, which is too many", heading(function, parameters),
             given.size());
      }
      if (parameters[next].repeats) {
        rest.push_back(argument);
      } else {
        matched_[next++] = argument;
      }
      continue;
    }
    const auto found = std::ranges::find(parameters, keyword->name, &Parameter::name);
    if (found == parameters.end() && !parameters.empty() && parameters.back().repeats &&
        parameters.back().name == kPassedOn) {
      rest.push_back(argument);
      continue;
    }
    if (found == parameters.end() || found->repeats) {
      fail("{} has no parameter {}", heading(function, parameters), keyword->name);
    }
    std::optional<Term>& slot = matched_[found - parameters.begin()];
    if (slot) fail("{} is given {} twice", heading(function, parameters), keyword->name);
    slot = Term{keyword->value, argument.leaves};
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].repeats) matched_[i] = tuple_term(rest);
    if (matched_[i] || parameters[i].is_optional) continue;
    fail("{} is not given {}", heading(function, parameters), parameters[i].name);
  }
}

const Term* Arguments::find(size_t position) const {
  return matched_[position] ? &*matched_[position] : nullptr;
}

const Term* Arguments::given(size_t position) const {
  const Term* term = find(position);
  return term && !term->is<abstract::None>() ? term : nullptr;
}

}  // namespace tenon::compiler
