// A tree is a Tensor, an Array, a Ref or a number, or a std::vector, std::map, std::pair or
// std::tuple of trees. Control flow, transforms and `jit` take and return trees. What is here is
// their machinery, and not a public interface.
#pragma once

#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "tenon/sdk/ref.h"

namespace tenon::detail {

template <class T>
concept Leaf = std::is_arithmetic_v<T> || std::same_as<T, Tensor> || std::same_as<T, Array> ||
    std::same_as<T, Ref> || std::same_as<T, Dim>;

// The same containers, with `visit(leaf)` for each leaf, in order.
template <class Tree, class Visit>
auto map_tree(const Tree& tree, const Visit& visit) {
  if constexpr (Leaf<Tree>) {
    return visit(tree);
  } else if constexpr (requires { typename Tree::mapped_type; }) {
    std::map<typename Tree::key_type, decltype(map_tree(tree.begin()->second, visit))> mapped;
    for (const auto& [key, item] : tree) mapped.emplace(key, map_tree(item, visit));
    return mapped;
  } else if constexpr (requires { tree.begin(); }) {
    std::vector<decltype(map_tree(*tree.begin(), visit))> mapped;
    for (const auto& item : tree) mapped.push_back(map_tree(item, visit));
    return mapped;
  } else if constexpr (requires { tree.first; }) {
    auto first = map_tree(tree.first, visit);
    return std::pair(std::move(first), map_tree(tree.second, visit));
  } else {
    const auto each = [&](const auto&... items) {
      return std::tuple<decltype(map_tree(items, visit))...>{map_tree(items, visit)...};
    };
    return std::apply(each, tree);
  }
}

template <class Tree>
Arrays leaves_of(const Tree& tree) {
  Arrays leaves;
  map_tree(tree, [&]<class T>(const T& leaf) {
    if constexpr (std::same_as<T, Ref>) {
      leaves.push_back(leaf_of(leaf));
    } else {
      leaves.emplace_back(leaf);
    }
    return 0;
  });
  return leaves;
}

// A tree like `like`, of `leaves` from `start` on. With kKeepRefs, a Ref is still one.
template <bool kKeepRefs = false, class Tree>
auto rebuild(const Tree& like, const Arrays& leaves, size_t start = 0) {
  return map_tree(like, [&]<class T>(const T& leaf) {
    if constexpr (kKeepRefs && std::same_as<T, Ref>) {
      return ref_of(leaves.at(start++), leaf);
    } else {
      return leaves.at(start++);
    }
  });
}

// An empty tuple stands for void.
template <class Function, class Arguments>
auto call_with(const Function& function, const Arguments& arguments) {
  if constexpr (std::is_void_v<decltype(std::apply(function, arguments))>) {
    return std::apply(function, arguments), std::tuple();
  } else {
    return std::apply(function, arguments);
  }
}

using Body = std::function<Arrays(const Arrays&)>;

// A function of trees as one of leaves. Once that has run, `result` can rebuild what it gave.
template <class Function, class Arguments>
class Flattened {
 public:
  Flattened(const Function& function, Arguments like)
      : function_(function), like_(std::move(like)) {}

  Body body() {
    return [this](const Arrays& leaves) {
      returned_.emplace(call_with(function_, rebuild<true>(like_, leaves)));
      return leaves_of(*returned_);
    };
  }
  const auto& returned() const { return returned_.value(); }
  auto result(const Arrays& leaves) const { return rebuild(returned(), leaves); }

 private:
  using Traced = decltype(rebuild<true>(std::declval<Arguments>(), {}));

  const Function& function_;
  Arguments like_;
  std::optional<decltype(call_with(std::declval<Function>(), std::declval<Traced>()))> returned_;
};

}  // namespace tenon::detail
