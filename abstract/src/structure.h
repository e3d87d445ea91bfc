// Every kind but Tensor, seen as a label and a list of inner values. Equality, hashing and most of
// the lattice are written once against this view.
#pragma once

#include <string>
#include <vector>

#include "tenon/abstract/function.h"
#include "tenon/abstract/kinds.h"

// Applies X to every struct that describes a kind.
#define TENON_ABSTRACT_KINDS(X) \
  X(Nothing)                    \
  X(Anything)                   \
  X(Scalar)                     \
  X(Text)                       \
  X(Type)                       \
  X(Tensor)                     \
  X(Tuple)                      \
  X(List)                       \
  X(Dict)                       \
  X(Object)                     \
  X(Slice)                      \
  X(Keyword)                    \
  X(None) X(Unassigned) X(Ellipsis) X(Fault) X(RefKey) X(Ref) X(Tagged) X(Function) X(FunctionSet)

namespace tenon::abstract::internal {

struct Structure {
  std::string label;                   // All that is not a Value, spelt unambiguously.
  std::vector<const Value*> children;  // Point into the description.
};

template <ValueKind T>
Structure structure_of(const T& description);
Structure structure_of(const Value& value);

// A copy of `value`, origin included, with each child replaced by `replace(child, position)`.
Value map_children(const Value& value, const std::function<Value(const Value&, size_t)>& replace);

template <class Visitor>
auto visit_kind(const Value& value, Visitor visitor) {
  switch (value.kind()) {
#define TENON_ABSTRACT_CASE(T) \
  case kind_of<T>:             \
    return visitor(*value.get_if<T>());
    TENON_ABSTRACT_KINDS(TENON_ABSTRACT_CASE)
#undef TENON_ABSTRACT_CASE
  }
  __builtin_unreachable();
}

inline bool is_function(const Value& value) {
  return value.is<Function>() || value.is<FunctionSet>();
}

// The members of a set, or the one function.
inline std::vector<Value> members_of(const Value& value) {
  return value.is<FunctionSet>() ? value.as<FunctionSet>().members : std::vector{value};
}

// Empty if the constant is not known. Different constants have different texts.
std::string constant_text(const Scalar::Constant& constant);

}  // namespace tenon::abstract::internal
