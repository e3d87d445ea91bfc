#include <algorithm>

#include "abstract/src/polynomial.h"

namespace tenon::abstract {

using namespace internal;

namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_letter_or_digit(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

std::string symbol_text(const std::string& name) {
  if (is_letter(name[0]) && std::all_of(name.begin(), name.end(), is_letter_or_digit)) return name;
  std::string text = "\"";
  for (const char c : name) {
    if (c == '"' || c == '\\' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

std::string comma_separated(const std::vector<Dim>& dims) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + dim.str();
  return text;
}

std::string operand_text(const Dim& dim) {
  const bool is_tight = dim.constant() || as_atom(dim, AtomKind::symbol) ||
                        as_atom(dim, AtomKind::min) || as_atom(dim, AtomKind::max) ||
                        as_atom(dim, AtomKind::broadcast);
  return is_tight ? dim.str() : '(' + dim.str() + ')';
}

std::string factor_text(const Atom& atom, bool stands_alone) {
  switch (atom.kind) {
    case AtomKind::symbol:
      return symbol_text(atom.name);
    case AtomKind::min:
      return "min(" + comma_separated(atom.operands) + ')';
    case AtomKind::max:
      return "max(" + comma_separated(atom.operands) + ')';
    case AtomKind::broadcast:
      return "broadcast(" + comma_separated(atom.operands) + ')';
    default:
      const std::string text = operand_text(atom.operands[0]) +
                               (atom.kind == AtomKind::mod ? " % " : " / ") +
                               operand_text(atom.operands[1]);
      return stands_alone ? text : '(' + text + ')';
  }
}

std::string term_text(const Term& term, bool is_first) {
  const bool is_negative = term.coefficient < 0;
  std::string text = std::to_string(term.coefficient).substr(is_negative);
  if (text == "1" && !term.factors.empty()) text.clear();
  const bool stands_alone = text.empty() && term.factors.size() == 1 && !(is_first && is_negative);
  for (const Factor& factor : term.factors) {
    text += (text.empty() ? "" : "*") + factor_text(*factor, stands_alone);
  }
  if (is_first) return is_negative ? '-' + text : text;
  return (is_negative ? " - " : " + ") + text;
}

}  // namespace

std::string Dim::str() const {
  if (!polynomial_) return std::to_string(value_);
  if (is_unknown()) return "?";
  std::string text;
  for (const Term& term : polynomial_->terms) text += term_text(term, text.empty());
  return text;
}

std::string str(const Shape& shape) { return '[' + comma_separated(shape) + ']'; }

}  // namespace tenon::abstract
