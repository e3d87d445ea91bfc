// Compiling ordinary functions of Arrays and Refs.
//
//   tenon::Ref total(tenon::Tensor::zeros(tenon::float32, {}));
//   auto step = tenon::jit([&](tenon::Array x) { total.add(sum(x)); return x / total; });
//   tenon::Tensor shares = step(tenon::Tensor({1.f, 3.f}, {2}));
#pragma once

#include <any>

#include "tenon/sdk/containers.h"
#include "tenon/sdk/model.h"
#include "tenon/sdk/tree.h"

namespace tenon {

namespace detail {

// The compilations of one function. Threads may share it.
class JitCache {
 public:
  using Argument = std::variant<Value, Ref>;
  // Runs the function on a leaf for each argument. Returns its leaves, and the tree that has them.
  using Tracer = std::function<std::pair<Arrays, std::any>(const Arrays&)>;
  struct Results {
    std::vector<Value> leaves;
    std::shared_ptr<const std::any> tree;
  };

  explicit JitCache(Options options);
  Results run(const std::string& structure, const std::vector<Argument>& arguments,
              const Tracer& tracer) const;
  // The same for a call that was passed containers, whose changes it commits.
  Results run(const std::string& structure, const std::vector<Argument>& arguments,
              const Tracer& tracer, const LentContainers& containers) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Appends a tree's leaves, and the lengths and keys of its containers.
template <class Tree>
void describe(const Tree& tree, std::string& structure, std::vector<JitCache::Argument>& leaves) {
  if constexpr (std::same_as<Tree, Ref>) {
    leaves.emplace_back(tree);
  } else if constexpr (Leaf<Tree>) {
    static_assert(!std::same_as<Tree, Array>, "inside a traced function, call the plain function");
    leaves.emplace_back(Value(tree));
  } else if constexpr (requires { tree.begin(); }) {
    structure += std::to_string(tree.size()) + ' ';
    for (const auto& item : tree) {
      if constexpr (!requires { typename Tree::mapped_type; }) {
        describe(item, structure, leaves);
      } else if constexpr (std::is_arithmetic_v<typename Tree::key_type>) {
        structure.append(reinterpret_cast<const char*>(&item.first), sizeof item.first);
        describe(item.second, structure, leaves);
      } else {
        describe(item.second, structure += std::to_string(item.first.size()) + ' ' + item.first,
                 leaves);
      }
    }
  } else {
    std::apply([&](const auto&... items) { (describe(items, structure, leaves), ...); }, tree);
  }
}

}  // namespace detail

template <class Function>
class Jit {
 public:
  Jit(Function function, Options options)
      : function_(std::move(function)), cache_(std::move(options)) {}

  // Takes trees of Tensors, Refs and numbers, and returns a tree of Tensors. An argument may also
  // be `std::ref` of a container, for the function to change: see containers.h.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    const char* const types = typeid(std::tuple<Arguments...>).name();
    if constexpr ((detail::kIsLent<Arguments> || ...)) {
      detail::LentContainers containers;
      std::tuple<decltype(detail::lend(arguments, containers))...> lent{
          detail::lend(arguments, containers)...};
      const auto with_containers = [&](const auto&... trees) {
        const auto call = [&](auto&... each) { return function_(detail::either(each, trees)...); };
        return std::apply(call, lent);
      };
      return run(with_containers, types, containers, detail::unless_lent(arguments)...);
    } else {
      return run(function_, types, {}, arguments...);
    }
  }

 private:
  template <class Callable, class... Trees>
  auto run(const Callable& function, std::string structure,
           const detail::LentContainers& containers, const Trees&... trees) const {
    const std::tuple<Trees...> all(trees...);
    std::vector<detail::JitCache::Argument> leaves;
    detail::describe(all, structure, leaves);
    detail::Flattened flat(function, all);
    const auto trace_once = [&](const Arrays& traced) {
      Arrays returned = flat.body()(traced);
      return std::pair(std::move(returned), std::any(flat.returned()));
    };
    const auto results = cache_.run(structure, leaves, trace_once, containers);
    size_t next = 0;
    using Returned = std::decay_t<decltype(flat.returned())>;
    return detail::map_tree(std::any_cast<const Returned&>(*results.tree), [&](const auto&) {
      return results.leaves[next++].template as<Tensor>();
    });
  }

  Function function_;
  detail::JitCache cache_;
};

// The function runs only to be traced: once for each set of dtypes, ranks and container shapes, and
// again if a size changes that it passed to `value_of`. Tensors and C++ variables that it captures
// are constants from then on, so pass what changes as an argument, or keep it in a Ref.
template <class Function>
Jit<Function> jit(Function function, Options options = {}) {
  return {std::move(function), std::move(options)};
}

// A function as a model, with these inputs and with the outputs that it returns. Each Ref that it
// uses from outside becomes state of the sessions, and starts with its present contents.
Model trace(const std::function<NamedArrays(const NamedArrays&)>& function,
            const std::vector<Port>& inputs, const Options& options = {});

}  // namespace tenon
