#include "compiler/infer/patterns.h"

#include <algorithm>

#include "compiler/infer/conversions.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/types.h"
#include "tenon/abstract/lattice.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

using abstract::Promoted;
using abstract::Tensor;

Type map_known(const Type& known, const std::function<Type(const Type&)>& replace) {
  if (known.is<abstract::Fault>()) throw Abandoned();
  if (is_leaf(known) || is_literal(known)) return replace(known);
  Types children = children_of(known);
  for (Type& child : children) child = map_known(child, replace);
  return with_children(known, std::move(children));
}

std::optional<Type> unless_anything(const Type& joined) {
  const bool is_list = joined.is<abstract::List>();
  if (is_list && !unless_anything(joined.as<abstract::List>().element)) return std::nullopt;
  return joined.is<abstract::Anything>() ? std::nullopt : std::optional(joined);
}

std::optional<Type> widen_numbers(Tensor a, Tensor b, Stretch stretch) {
  if (!a.is_weak()) std::swap(a, b);
  if (a.is_weak()) {
    const Promoted both = promote(Promoted{a.dtype(), true}, Promoted{b.dtype(), b.is_weak()});
    if (b.is_weak()) b = b.with_dtype(both.dtype);
    if (stretch == Stretch::kYes && b.is_weak() && b.rank() == 0) b = b.with_shape(a.shape());
    if (stretch == Stretch::kYes && a.rank() == 0) a = a.with_shape(b.shape());
    a = a.with_dtype(both.dtype);
  }
  return unless_anything(abstract::widen(a.without_elements(), b.without_elements()));
}

void flatten_into(Values& leaves, Builder& builder, const Type& pattern, const Term& term) {
  if (const Tensor* tensor = pattern.get_if<Tensor>()) {
    Value value = to_tensor(builder, term, tensor->dtype());
    if (value.rank() != tensor->rank()) {
      if (!std::ranges::all_of(tensor->shape(), [&](auto& dim) { return builder.in_scope(dim); })) {
        fail("a scalar cannot stand for {}, whose shape is not known here", describe(pattern));
      }
      value = broadcast(value, tensor->shape());
    }
    leaves.push_back(value);
  } else if (is_leaf(pattern)) {
    leaves.push_back(term.leaves[0]);
  } else {
    const Terms parts = parts_of(term);
    const Types children = children_of(pattern);
    for (size_t i = 0; i < parts.size(); ++i) flatten_into(leaves, builder, children[i], parts[i]);
  }
}

}  // namespace

std::optional<Type> widen_pattern(const Type& a, const Type& b, Stretch stretch) {
  if (a.is<abstract::Fault>() || b.is<abstract::Fault>()) throw Abandoned();
  if (a == b) return a;
  if (is_number(a) && is_number(b)) return widen_numbers(number_type(a), number_type(b), stretch);
  if (is_leaf(a) || is_leaf(b)) {
    return is_leaf(a) && is_leaf(b) ? unless_anything(abstract::widen(a, b)) : std::nullopt;
  }
  if (!same_structure(a, b)) return std::nullopt;
  Types children = children_of(a);
  const Types others = children_of(b);
  for (size_t i = 0; i < children.size(); ++i) {
    const std::optional<Type> child = widen_pattern(children[i], others[i], stretch);
    if (!child) return std::nullopt;
    children[i] = *child;
  }
  return with_children(a, std::move(children));
}

Type widen_pattern(const Type& a, const Type& b, Stretch stretch, const std::string& what) {
  if (const std::optional<Type> pattern = widen_pattern(a, b, stretch)) return *pattern;
  if (const auto* variables = a.get_if<abstract::Dict>()) {
    for (const auto& [name, value] : variables->entries) {
      widen_pattern(value, b.as<abstract::Dict>().entries.at(name), stretch, name);
    }
  }
  fail("{} is both {} and {}\n  sizes may differ, but not kinds, dtypes or ranks", what,
       describe(a), describe(b));
}

Type loosened(const Type& known) {
  return map_known(known, [](const Type& each) -> Type {
    return is_number(each) ? Type(number_type(each).without_elements()) : each;
  });
}

Type isolated(const Type& known) {
  return map_known(known, [](const Type& each) -> Type {
    if (is_literal(each) && is_constant(each) && leaf_types(each).empty()) return each;
    const Type type = is_literal(each) ? Type(number_type(each)) : each;
    return with_weak(
        map_sizes(type, [](const Dim& dim) { return dim.constant() ? dim : Dim::unknown(); }),
        is_weak(type));
  });
}

Type outline(const Type& known) {
  return map_known(known, [](const Type& each) {
    return each.is<abstract::List>() ? Type() : abstract::type_of(each);
  });
}

Types leaf_types(const Type& pattern) {
  if (is_leaf(pattern)) return {with_weak(pattern, false)};
  Types types;
  for (const Type& child : children_of(pattern)) {
    for (Type& type : leaf_types(child)) types.push_back(std::move(type));
  }
  return types;
}

Values flatten(Builder& builder, const Type& pattern, const Term& term) {
  Values leaves;
  flatten_into(leaves, builder, pattern, term);
  return leaves;
}

Term instantiate(const Type& pattern, std::span<const Value> leaves) {
  auto next = leaves.begin();
  const std::function<Type(const Type&)> fill = [&](const Type& each) -> Type {
    if (is_leaf(each)) return is_weak(each) ? with_weak(next++->type(), true) : next++->type();
    Types items = children_of(each);
    for (Type& item : items) item = fill(item);
    return with_children(each, std::move(items));
  };
  Type known = fill(pattern);
  return {std::move(known), {leaves.begin(), next}};
}

}  // namespace tenon::compiler
