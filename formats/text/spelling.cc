#include "formats/text/spelling.h"

#include <algorithm>

#include "compiler/infer/specialise.h"
#include "formats/text/lexer.h"

namespace tenon::formats {

using compiler::Dim;

std::string name_text(std::string_view name) {
  return is_plain_name(name) ? std::string(name) : quote(name, '`');
}

Spelling::Spelling(const compiler::Program& program)
    : program_(program), values_(program.values.size()) {
  const compiler::ValueIds& inputs = program.main.parameters;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values_[inputs[i]] = name_text(claim(program.inputs[i].name));
  }
  for (const compiler::ValueId id : inputs) name_symbols(program.type(id), true);
  taken_.emplace("main", 0);
}

std::string Spelling::claim(const std::string& name) {
  std::string unique = name;
  while (!taken_.emplace(unique, 0).second) unique = fmt::format("{}_{}", name, ++taken_[name] + 1);
  return unique;
}

std::string Spelling::fresh(std::string_view wanted, std::string_view prefix) {
  const bool is_numbered = wanted.starts_with(prefix) &&
                           wanted.find_first_not_of("0123456789", prefix.size()) == wanted.npos;
  if (is_plain_name(wanted) && !is_numbered && !compiler::is_builtin(wanted)) {
    return claim(std::string(wanted));
  }
  // No name has a space, so this entry is only a counter.
  int& count = taken_[fmt::format("{} ", prefix)];
  std::string name;
  do {
    name = fmt::format("{}{}", prefix, ++count);
  } while (!taken_.emplace(name, 0).second);
  return name;
}

void Spelling::name_symbols(const compiler::Type& type, bool keep_names) {
  if (const auto* ref = type.get_if<abstract::Ref>()) name_symbols(ref->contents, keep_names);
  if (const auto* list = type.get_if<abstract::List>()) name_symbols(list->element, keep_names);
  const auto* tensor = type.get_if<abstract::Tensor>();
  if (!tensor) return;
  const auto name_each = [&](const compiler::Shape& dims) {
    for (const Dim& dim : dims) {
      const std::optional<std::string> symbol = dim.as_symbol();
      if (!symbol || symbols_.contains(*symbol)) continue;
      const std::string name = keep_names ? claim(*symbol) : fresh({}, "_");
      symbols_[*symbol] = proves_less_equal(0, dim) ? Dim::symbol(name) : Dim::integer(name);
    }
  };
  name_each(tensor->shape());
  if (tensor->elements()) name_each(*tensor->elements());
}

const std::string& Spelling::value(compiler::ValueId id) {
  if (values_[id].empty()) {
    const compiler::ValueInfo& info = program_.values[id];
    values_[id] = fresh(info.name, info.constant ? "c" : "v");
    name_symbols(info.type, false);
  }
  return values_[id];
}

// Dim::str differs from the language in its division, and in how it quotes names.
std::string Spelling::size(const Dim& dim) const {
  if (dim.constant() || dim.is_unknown()) return dim.str();
  const std::string plain = dim.substitute(symbols_).str();
  const auto is_word = [](char c) {
    return c == '_' || std::isalnum(static_cast<unsigned char>(c));
  };
  std::string text;
  for (size_t i = 0; i < plain.size(); ++i) {
    std::string name;
    if (plain[i] == '"') {
      while (plain[++i] != '"')
        name += plain[i] != '\\' ? plain[i] : plain[++i] == 'n' ? '\n' : plain[i];
      text += name_text(name);
    } else if (is_word(plain[i])) {
      name.assign(plain.begin() + i, std::find_if_not(plain.begin() + i, plain.end(), is_word));
      text += name[0] <= '9' ? name : name_text(name);
      i += name.size() - 1;
    } else {
      text.append(plain[i] == '/' ? 2 : 1, plain[i]);
    }
  }
  return text;
}

std::string Spelling::sizes(const compiler::Shape& dims) const {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + size(dim);
  return '[' + text + ']';
}

std::string Spelling::type(const compiler::Type& type, bool optional) const {
  if (const auto* ref = type.get_if<abstract::Ref>())
    return "ref<" + this->type(ref->contents) + '>';
  if (const auto* list = type.get_if<abstract::List>()) {
    return (optional ? "optional<" : "list<") + this->type(list->element) + '>';
  }
  const auto* tensor = type.get_if<abstract::Tensor>();
  if (!tensor) return "nothing";
  compiler::Shape shape = tensor->shape();
  for (Dim& dim : shape) {
    const auto is_named = [&](const std::string& symbol) { return symbols_.contains(symbol); };
    if (!std::ranges::all_of(dim.symbols(), is_named)) dim = Dim::unknown();
  }
  return std::string(name(tensor->dtype())) + sizes(shape);
}

}  // namespace tenon::formats
