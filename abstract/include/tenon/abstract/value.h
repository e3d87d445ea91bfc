// A value of any kind, and the kinds that first-order programs use. The other kinds are in
// kinds.h and function.h; join and widening are in lattice.h.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/abstract/tensor.h"

namespace tenon::abstract {

enum class Kind {
  kNothing,
  kAnything,
  kScalar,
  kText,
  kType,
  kTensor,
  kTuple,
  kList,
  kDict,
  kObject,
  kSlice,
  kKeyword,
  kNone,
  kUnassigned,
  kEllipsis,
  kFault,
  kRefKey,
  kRef,
  kTagged,
  kFunction,
  kFunctionSet,
};

// Such as "tensor" or "ref key".
std::string_view name(Kind kind);

// A struct that describes one kind, such as Ref; or Tensor.
template <class T>
concept ValueKind = std::same_as<T, Tensor> || std::same_as<decltype(T::kind), const Kind>;

template <ValueKind T>
inline constexpr Kind kind_of = T::kind;
template <>
inline constexpr Kind kind_of<Tensor> = Kind::kTensor;

// A set of concrete values. Immutable; a copy shares its data.
//
//   Value cache = Ref{Tensor(float32, {Dim::symbol("past"), 64})};
//   if (const Ref* ref = cache.get_if<Ref>()) ref->contents.as<Tensor>().rank();
class Value {
 public:
  // The bottom of the lattice, `Nothing`.
  Value();

  // Throws if values would nest more than 256 deep, or have more than 4,000,000 parts.
  template <ValueKind T>
  Value(T description);

  Kind kind() const { return node_->kind; }

  template <ValueKind T>
  bool is() const {
    return kind() == kind_of<T>;
  }

  // Null for another kind. The pointer lives as long as any copy of this value.
  template <ValueKind T>
  const T* get_if() const {
    return is<T>() ? &static_cast<const Holder<T>&>(*node_).description : nullptr;
  }

  // Throws for another kind.
  template <ValueKind T>
  const T& as() const {
    if (!is<T>()) throw_expected(kind_of<T>);
    return *get_if<T>();
  }

  // Where the value came from, such as `input "hidden"`, for messages. Equality ignores it.
  const std::string& origin() const { return node_->origin; }
  Value with_origin(std::string origin) const;

  // Such as `ref<f32[past, 64]>` or `i64[2] = [batch, 384]`.
  std::string str() const;

  // `str()`, then the origin if there is one: `f32[8] from input "hidden"`.
  std::string describe() const;

  // How many levels of values lie inside this one.
  int depth() const { return node_->depth; }

  size_t hash() const { return node_->hash; }
  friend bool operator==(const Value& a, const Value& b);

 private:
  struct Node {
    Kind kind;
    int depth;
    size_t parts;
    size_t hash;
    std::string origin;
  };

  template <class T>
  struct Holder : Node {
    T description;
  };

  [[noreturn]] void throw_expected(Kind expected) const;

  std::shared_ptr<const Node> node_;
};

bool operator==(const Value& a, const Value& b);

struct None {
  static constexpr Kind kind = Kind::kNone;
};

// A mutable cell. Since it may be written, constants in `contents` are forgotten.
struct Ref {
  static constexpr Kind kind = Kind::kRef;

  Value contents;
  std::string key = {};  // Which cell; empty if it could be any.
};

// `List{element}` has any length. `List::of(items)` has exactly those items.
struct List {
  static constexpr Kind kind = Kind::kList;
  static List of(std::vector<Value> items);

  Value element;  // Where there are `items`, their join.
  std::optional<std::vector<Value>> items = std::nullopt;
};

}  // namespace tenon::abstract

template <>
struct std::hash<tenon::abstract::Value> {
  size_t operator()(const tenon::abstract::Value& value) const { return value.hash(); }
};
