#include "tenon/abstract/queries.h"

#include <algorithm>

#include "abstract/src/structure.h"
#include "tenon/abstract/lattice.h"

namespace tenon::abstract {

using namespace internal;

namespace {

bool is_leaf(const Value& value) { return value.is<Tensor>() || value.is<Scalar>(); }

Tensor scalar_as_tensor(const Scalar& scalar) {
  const Tensor tensor = Tensor(scalar.dtype, {}).with_weak(scalar.is_weak);
  if (const bool* flag = std::get_if<bool>(&scalar.constant)) return tensor.with_elements({*flag});
  if (const Dim* integer = std::get_if<Dim>(&scalar.constant))
    return tensor.with_elements({*integer});
  return tensor;
}

void collect_leaves(const Value& value, std::vector<Value>& found) {
  if (is_leaf(value)) found.push_back(value);
  if (is_function(value)) return;
  for (const Value* child : structure_of(value).children) collect_leaves(*child, found);
}

bool has_constant_elements(const Tensor& tensor) {
  const auto& elements = tensor.elements();
  return elements && std::all_of(elements->begin(), elements->end(),
                                 [](const Dim& element) { return element.constant().has_value(); });
}

}  // namespace

Tensor tensor_of(const Value& value) {
  const Value* inner = &value;
  while (inner->is<Ref>() || inner->is<Tagged>()) inner = structure_of(*inner).children[0];
  if (inner->is<Scalar>()) return scalar_as_tensor(inner->as<Scalar>());
  if (inner->is<Tensor>()) return inner->as<Tensor>();
  throw Error(value.describe() + " has no shape or dtype, since it " +
              (inner == &value ? "is not a tensor" : "holds no tensor"));
}

DType dtype_of(const Value& value) { return tensor_of(value).dtype(); }
Shape shape_of(const Value& value) { return tensor_of(value).shape(); }

Value type_of(const Value& value) {
  if (value.is<Ref>()) return Ref{type_of(value.as<Ref>().contents)};
  if (is_function(value)) return value;
  return broaden_shapes(
      map_children(value, [](const Value& child, size_t) { return type_of(child); }));
}

bool is_constant(const Value& value) {
  switch (value.kind()) {
    case Kind::kNothing:
    case Kind::kAnything:
    case Kind::kFault:
    case Kind::kRef:
    case Kind::kFunctionSet:
      return false;
    case Kind::kTensor:
      return has_constant_elements(value.as<Tensor>());
    case Kind::kScalar:
      return std::holds_alternative<double>(value.as<Scalar>().constant) ||
             has_constant_elements(tensor_of(value));
    case Kind::kText:
      return value.as<Text>().text.has_value();
    case Kind::kType:
      return value.as<Type>().dtype.has_value();
    case Kind::kRefKey:
      return !value.as<RefKey>().key.empty();
    default:
      break;
  }
  if (value.is<List>() && !value.as<List>().items) return false;
  if (const Function* function = value.get_if<Function>()) {
    if (std::holds_alternative<Signature>(function->form)) return false;
  }
  const std::vector<const Value*> children = structure_of(value).children;
  return std::all_of(children.begin(), children.end(),
                     [](const Value* child) { return is_constant(*child); });
}

std::vector<Value> leaves(const Value& value) {
  std::vector<Value> found;
  collect_leaves(value, found);
  return found;
}

Value map_leaves(const Value& value, const std::function<Value(const Value&)>& replace) {
  if (is_leaf(value)) return replace(value);
  if (is_function(value)) return value;
  return map_children(value,
                      [&](const Value& child, size_t) { return map_leaves(child, replace); });
}

}  // namespace tenon::abstract
