#include "tenon/abstract/lattice.h"

#include <algorithm>

#include "abstract/src/structure.h"

namespace tenon::abstract {

using namespace internal;

namespace {

// Sets and nesting are the only two ways in which a chain of joins can rise for ever.
constexpr size_t kMaxWidenedFunctions = 8;
constexpr int kMaxWidenedDepth = 16;

Dim join_dims(const Dim& a, const Dim& b) { return a == b ? a : Dim::unknown(); }

std::vector<Dim> join_each(std::vector<Dim> a, const std::vector<Dim>& b) {
  std::transform(a.begin(), a.end(), b.begin(), a.begin(), join_dims);
  return a;
}

Value join_tensors(const Tensor& a, const Tensor& b) {
  Tensor::NamedAxes axes = a.named_axes();
  if (a.dtype() != b.dtype() || a.rank() != b.rank() || axes.size() != b.named_axes().size()) {
    return Anything{};
  }
  for (const auto& [name, size] : b.named_axes()) {
    if (!axes.contains(name)) return Anything{};
    axes[name] = join_dims(axes[name], size);
  }
  const Tensor joined = Tensor(a.dtype(), join_each(a.shape(), b.shape()))
                            .with_weak(a.is_weak() && b.is_weak())
                            .with_named_axes(std::move(axes));
  if (a.shape() != b.shape() || !a.elements() || !b.elements()) return joined;
  return joined.with_elements(join_each(*a.elements(), *b.elements()));
}

Value join_scalars(const Scalar& a, const Scalar& b) {
  if (a.dtype != b.dtype) return Anything{};
  const bool same = constant_text(a.constant) == constant_text(b.constant);
  return Scalar{a.dtype, same ? a.constant : Scalar::Constant(), a.is_weak && b.is_weak};
}

Value join_refs(const Ref& a, const Ref& b) {
  return a.contents == b.contents ? Value(Ref{a.contents}) : Anything{};
}

bool is_dead(const Value& value) {
  return value.is<Fault>() && value.as<Fault>().cause == Fault::Cause::kDeadCode;
}

Value join_values(const Value& a, const Value& b, size_t max_functions) {
  if (a == b || b.is<Nothing>()) return a;
  if (a.is<Nothing>() || is_dead(a)) return b;
  if (is_dead(b)) return a;
  if (is_function(a) && is_function(b)) {
    const Value set = FunctionSet{{a, b}};
    return set == a || members_of(set).size() <= max_functions ? set : Anything{};
  }
  if (a.kind() != b.kind()) return Anything{};
  if (a.is<Tensor>()) return join_tensors(a.as<Tensor>(), b.as<Tensor>());
  if (a.is<Scalar>()) return join_scalars(a.as<Scalar>(), b.as<Scalar>());
  if (a.is<Ref>()) return join_refs(a.as<Ref>(), b.as<Ref>());
  if (a.is<Text>()) return Text{};
  if (a.is<Type>()) return Type{};
  if (a.is<RefKey>()) return RefKey{};

  const Structure other = structure_of(b);
  if (structure_of(a).label == other.label) {
    return map_children(a, [&](const Value& child, size_t position) {
      return join_values(child, *other.children[position], max_functions);
    });
  }
  if (!a.is<List>()) return Anything{};
  return List{join_values(a.as<List>().element, b.as<List>().element, max_functions)};
}

Value forget(const Value& value, bool sizes) {
  if (const Tensor* tensor = value.get_if<Tensor>()) {
    if (!sizes) return tensor->elements() ? tensor->without_elements() : value;
    Tensor::NamedAxes axes = tensor->named_axes();
    for (auto& axis : axes) axis.second = Dim::unknown();
    return tensor->with_shape(Shape(tensor->rank(), Dim::unknown())).with_named_axes(axes);
  }
  if (const Scalar* scalar = value.get_if<Scalar>())
    return Scalar{scalar->dtype, {}, scalar->is_weak};
  if (value.is<Ref>()) return Ref{value.as<Ref>().contents};
  if (value.is<Text>()) return Text{};
  if (value.is<RefKey>()) return RefKey{};
  if (value.is<List>() && sizes) return List{forget(value.as<List>().element, sizes)};
  if (is_function(value)) return value;
  return map_children(value, [&](const Value& child, size_t) { return forget(child, sizes); });
}

}  // namespace

Value join(const Value& a, const Value& b) { return join_values(a, b, SIZE_MAX); }

bool less_equal(const Value& a, const Value& b) { return join(a, b) == b; }

Value widen(const Value& previous, const Value& next) {
  const Value joined = join_values(previous, next, kMaxWidenedFunctions);
  return joined.depth() > std::max(kMaxWidenedDepth, previous.depth()) ? Anything{} : joined;
}

Value broaden(const Value& value) { return forget(value, false).with_origin(value.origin()); }

Value broaden_shapes(const Value& value) { return forget(value, true).with_origin(value.origin()); }

}  // namespace tenon::abstract
