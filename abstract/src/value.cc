#include "tenon/abstract/value.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "abstract/src/hash.h"
#include "abstract/src/structure.h"
#include "tenon/abstract/lattice.h"

namespace tenon::abstract {

using namespace internal;

namespace {

// These bound the stack and the time that any walk over a value takes.
constexpr int kMaxDepth = 256;
constexpr size_t kMaxParts = 4'000'000;

bool contains(const std::vector<Value>& values, const Value& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// Gives each set of concrete values one description.
template <class T>
void normalise(T&) {}

void normalise(Ref& ref) { ref.contents = broaden(ref.contents); }

void normalise(List& list) {
  if (list.items) list = List::of(std::move(*list.items));
}

void normalise(Scalar& scalar) {
  const Dim* integer = std::get_if<Dim>(&scalar.constant);
  if (integer && integer->is_unknown()) scalar.constant = {};
}

void normalise(FunctionSet& set) {
  for (const Value& given : std::exchange(set.members, {})) {
    if (!is_function(given)) throw Error("a set of functions cannot hold " + given.describe());
    for (const Value& member : members_of(given)) {
      if (!contains(set.members, member)) set.members.push_back(member);
    }
  }
}

}  // namespace

List List::of(std::vector<Value> items) {
  Value element;
  for (const Value& item : items) element = join(element, item);
  return {std::move(element), std::move(items)};
}

Value::Value() {
  static const auto* const nothing = new Value(Nothing{});  // Never freed, so usable at exit.
  node_ = nothing->node_;
}

template <ValueKind T>
Value::Value(T description) {
  normalise(description);
  Node node{.kind = kind_of<T>, .depth = 0, .parts = 1, .hash = 0, .origin = {}};
  if constexpr (std::is_same_v<T, Tensor>) {
    node.hash = description.hash();
  } else {
    const Structure structure = structure_of(description);
    node.hash = mix(static_cast<size_t>(node.kind), std::hash<std::string>()(structure.label));
    for (const Value* child : structure.children) {
      const bool is_ordered = node.kind != Kind::kFunctionSet;
      node.hash = is_ordered ? mix(node.hash, child->hash()) : node.hash + child->hash();
      node.depth = std::max(node.depth, child->depth() + 1);
      node.parts += child->node_->parts;
    }
  }
  if (node.depth > kMaxDepth || node.parts > kMaxParts) {
    throw Error("a value is too large: the limits are " + std::to_string(kMaxDepth) +
                " levels and " + std::to_string(kMaxParts) + " parts");
  }
  if constexpr (std::is_same_v<T, FunctionSet>) {
    if (description.members.size() < 2) {
      *this = description.members.empty() ? Value() : description.members[0];
      return;
    }
  }
  node_ = std::make_shared<Holder<T>>(Holder<T>{std::move(node), std::move(description)});
}

#define TENON_ABSTRACT_INSTANTIATE(T) template Value::Value(T);
TENON_ABSTRACT_KINDS(TENON_ABSTRACT_INSTANTIATE)

Value Value::with_origin(std::string origin) const {
  if (origin == node_->origin) return *this;
  Node node = *node_;
  node.origin = std::move(origin);
  Value result = *this;
  visit_kind(*this, [&]<class T>(const T& description) {
    result.node_ = std::make_shared<Holder<T>>(Holder<T>{std::move(node), description});
  });
  return result;
}

void Value::throw_expected(Kind expected) const {
  throw Error("expected a value of kind " + std::string(name(expected)) + ", and got " +
              describe());
}

bool operator==(const Value& a, const Value& b) {
  if (a.node_ == b.node_) return true;
  if (a.kind() != b.kind() || a.hash() != b.hash()) return false;
  if (a.is<Tensor>()) return a.as<Tensor>() == b.as<Tensor>();
  const Structure left = structure_of(a);
  const Structure right = structure_of(b);
  const auto same = [](const Value* x, const Value* y) { return *x == *y; };
  if (left.label != right.label) return false;
  const auto& [first, last] = std::pair(left.children.begin(), left.children.end());
  return a.is<FunctionSet>() ? std::is_permutation(first, last, right.children.begin(), same)
                             : std::equal(first, last, right.children.begin(), same);
}

}  // namespace tenon::abstract
