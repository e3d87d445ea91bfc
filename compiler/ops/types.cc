#include "compiler/ops/types.h"

#include "tenon/abstract/lattice.h"

namespace tenon::compiler {
namespace {

using abstract::List;
using abstract::Ref;
using abstract::Tensor;

bool differ_only_in_sizes(const Type& a, const Type& b) {
  if (a == Type() || b == Type()) return true;  // The items of a list that is always empty.
  if (a.is<List>() && b.is<List>())
    return differ_only_in_sizes(a.as<List>().element, b.as<List>().element);
  const Tensor *left = a.get_if<Tensor>(), *right = b.get_if<Tensor>();
  return left && right && left->dtype() == right->dtype() && left->rank() == right->rank();
}

}  // namespace

Type map_sizes(const Type& type, const std::function<Dim(const Dim&)>& change) {
  if (const List* list = type.get_if<List>()) return List{map_sizes(list->element, change)};
  if (const Ref* ref = type.get_if<Ref>()) return Ref{map_sizes(ref->contents, change)};
  const Tensor* tensor = type.get_if<Tensor>();
  if (!tensor) return type;
  Shape shape = tensor->shape();
  for (Dim& dim : shape) dim = change(dim);
  return Tensor(tensor->dtype(), std::move(shape));
}

Type visible_type(const Builder& builder, const Type& type) {
  return map_sizes(type,
                   [&](const Dim& dim) { return builder.in_scope(dim) ? dim : Dim::unknown(); });
}

Type merge_types(const Type& a, const Type& b, std::string_view what) {
  if (a.is<Ref>() || b.is<Ref>())
    fail("{} cannot be a ref, which would escape\n  use the ref where it is", what);
  if (!differ_only_in_sizes(a, b)) {
    fail("{} is both {} and {}\n  sizes may differ, but not dtypes or ranks", what, a.str(),
         b.str());
  }
  return join(a, b);
}

}  // namespace tenon::compiler
