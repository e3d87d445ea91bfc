#include "compiler/infer/term.h"

#include <algorithm>

namespace tenon::compiler {
namespace {

using abstract::List;
using abstract::Scalar;

constexpr size_t kLongestDescription = 200;

// Visits the children of one kind's description, which may be const or not.
template <class Description, class Visit>
void visit_children(Description& each, Visit visit) {
  using Plain = std::remove_const_t<Description>;
  if constexpr (std::is_same_v<Plain, abstract::Function>) {
    std::visit([&](auto& form) { visit_children(form, visit); }, each.form);
  } else if constexpr (std::is_same_v<Plain, abstract::Closure>) {
    for (auto& entry : each.context) visit(entry.second);
  } else if constexpr (std::is_same_v<Plain, abstract::Partial>) {
    visit(each.function);
    std::ranges::for_each(each.arguments, visit);
  } else if constexpr (std::is_same_v<Plain, abstract::Transformed>) {
    visit(each.function);
    std::ranges::for_each(each.options, visit);
  } else if constexpr (std::is_same_v<Plain, abstract::Tuple>) {
    std::ranges::for_each(each.items, visit);
  } else if constexpr (std::is_same_v<Plain, List>) {
    if (each.items) std::ranges::for_each(*each.items, visit);
  } else if constexpr (std::is_same_v<Plain, abstract::Dict>) {
    for (auto& entry : each.entries) visit(entry.second);
  } else if constexpr (std::is_same_v<Plain, abstract::Keyword>) {
    visit(each.value);
  } else if constexpr (std::is_same_v<Plain, abstract::Slice>) {
    for (auto* bound : {&each.start, &each.stop, &each.step}) visit(*bound);
  }
}

template <class Visit>
void visit_container(const Type& known, Visit visit) {
  if (const auto* tuple = known.get_if<abstract::Tuple>()) visit(*tuple);
  if (const auto* list = known.get_if<List>()) visit(*list);
  if (const auto* dict = known.get_if<abstract::Dict>()) visit(*dict);
  if (const auto* keyword = known.get_if<abstract::Keyword>()) visit(*keyword);
  if (const auto* slice = known.get_if<abstract::Slice>()) visit(*slice);
  if (const auto* function = known.get_if<abstract::Function>()) visit(*function);
}

size_t leaf_count(const Type& known) {
  if (is_leaf(known)) return 1;
  size_t count = 0;
  for (const Type& child : children_of(known)) count += leaf_count(child);
  return count;
}

}  // namespace

size_t TermHash::operator()(const Term& term) const {
  size_t hash = term.known.hash();
  for (const Value& leaf : term.leaves) hash = hash * 0x100000001b3 + leaf.id;
  return hash;
}

Term term_of(Value value) { return {value.type(), {value}}; }
Term integer_term(const Dim& value) { return {Scalar{abstract::int64, value, true}}; }
Term real_term(double value) { return {Scalar{abstract::float32, value, true}}; }
Term bool_term(bool value) { return {Scalar{abstract::boolean, value, true}}; }
Term fault_term() { return {abstract::Fault{abstract::Fault::Cause::kDeadCode}}; }

Term primitive_term(std::string name) {
  return {abstract::Function{abstract::Primitive{std::move(name)}}};
}

Term sizes_term(const Shape& sizes) {
  Types items;
  for (const Dim& size : sizes) items.push_back(integer_term(size).known);
  return {List::of(std::move(items))};
}

Term tuple_term(const Terms& items) {
  Types known;
  Values leaves;
  for (const Term& item : items) {
    known.push_back(item.known);
    leaves.insert(leaves.end(), item.leaves.begin(), item.leaves.end());
  }
  return {abstract::Tuple{std::move(known)}, std::move(leaves)};
}

Term dict_term(const std::map<std::string, Term>& entries) {
  abstract::Dict dict;
  Values leaves;
  for (const auto& [key, entry] : entries) {
    dict.entries.emplace(key, entry.known);
    leaves.insert(leaves.end(), entry.leaves.begin(), entry.leaves.end());
  }
  return {std::move(dict), std::move(leaves)};
}

Term partial_term(const Term& function, const Terms& arguments) {
  Term bound = tuple_term(arguments);
  bound.leaves.insert(bound.leaves.begin(), function.leaves.begin(), function.leaves.end());
  return {abstract::Function{abstract::Partial{function.known, children_of(bound.known)}},
          std::move(bound.leaves)};
}

bool is_leaf(const Type& known) {
  if (const List* list = known.get_if<List>()) return !list->items;
  return known.is<abstract::Tensor>() || known.is<abstract::Ref>();
}

bool is_literal(const Type& known) {
  return known.is<Scalar>() || (known.is<List>() && known.as<List>().items);
}

bool is_number(const Type& known) { return known.is<abstract::Tensor>() || is_literal(known); }

bool is_callable(const Type& known) {
  return known.is<abstract::Function>() || known.is<abstract::Type>();
}

Types children_of(const Type& known) {
  Types children;
  visit_container(known, [&](const auto& container) {
    visit_children(container, [&](const Type& child) { children.push_back(child); });
  });
  return children;
}

Type with_children(const Type& known, Types children) {
  Type result = known;
  visit_container(known, [&](auto copy) {
    auto next = children.begin();
    visit_children(copy, [&](Type& child) { child = std::move(*next++); });
    result = std::move(copy);
  });
  return result;
}

bool same_structure(const Type& a, const Type& b) {
  const auto hollow = [](const Type& known) {
    return with_children(known, Types(children_of(known).size()));
  };
  return a.kind() == b.kind() && hollow(a) == hollow(b);
}

Terms parts_of(const Term& term) {
  Terms parts;
  auto next = term.leaves.begin();
  for (Type& child : children_of(term.known)) {
    const auto first = next;
    if (next != term.leaves.end()) next += leaf_count(child);
    parts.push_back({std::move(child), {first, next}});
  }
  return parts;
}

Term with_parts(const Type& known, const Terms& parts) {
  Term all = tuple_term(parts);
  return {with_children(known, children_of(all.known)), std::move(all.leaves)};
}

Terms unpack(const Term& term, size_t count, std::string_view what) {
  const bool has_items = term.is<abstract::Tuple>() || (term.is<List>() && !is_leaf(term.known));
  Terms items = has_items ? parts_of(term) : Terms();
  if (!has_items || items.size() != count) fail_expected(what, term);
  return items;
}

Term map_terms(const Term& term, const std::function<Term(const Term&)>& replace) {
  if (term.is<abstract::Fault>()) throw Abandoned();
  if (is_leaf(term.known) || is_literal(term.known)) return replace(term);
  Terms parts = parts_of(term);
  for (Term& part : parts) part = map_terms(part, replace);
  return with_parts(term.known, parts);
}

std::string describe(const Type& known) {
  if (const auto* tensor = known.get_if<abstract::Tensor>()) return tensor->with_weak(false).str();
  std::string text = known.str();
  if (known.is<Scalar>() && text.find("= ") != text.npos) return text.substr(text.find("= ") + 2);
  if (known.is<abstract::Tuple>() || is_literal(known)) {
    text.clear();
    for (const Type& child : children_of(known)) {
      if (text.size() <= kLongestDescription) text += (text.empty() ? "" : ", ") + describe(child);
    }
    text = known.is<List>() ? '[' + text + ']' : '(' + text + ')';
  }
  return text.size() > kLongestDescription ? text.substr(0, kLongestDescription) + "..." : text;
}

void fail_expected(std::string_view wanted, const Term& found) {
  if (found.is<abstract::Fault>()) throw Abandoned();
  fail("expected {}, but found {}{}", wanted, describe(found.known),
       found.is<abstract::Ref>() ? "\n  to read a ref, index it: r[...]" : "");
}

}  // namespace tenon::compiler
