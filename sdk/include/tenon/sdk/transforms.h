// Derivatives and batching of functions of trees, inside `jit` or `trace`. They nest in any order.
// A function may read and write refs, and its writes happen once.
#pragma once

#include "tenon/sdk/tree.h"

namespace tenon {

struct VmapOptions {
  // For each argument, the axis along which all its leaves are mapped, or none. The default is 0.
  std::vector<std::optional<int64_t>> in_axes = {};
  std::string axis_name = {};         // For axis_sum, axis_index and axis_size.
  std::optional<Dim> axis_size = {};  // Needed only if no argument is mapped.
};

namespace detail {
std::pair<Arrays, Arrays> jvp(const Body& function, const Arrays& primals, const Arrays& tangents);
std::pair<Arrays, Body> vjp(const Body& function, const Arrays& primals);
std::pair<Arrays, Arrays> value_and_grad(const Body& function, const Arrays& primals);
// Here `options.in_axes` has an entry for each leaf.
Arrays vmap(const Body& function, const Arrays& arguments, const VmapOptions& options);
Arrays remat(const Body& function, const Arrays& arguments);
using Rule = std::function<Arrays(const Arrays& arguments, const Arrays& results, const Arrays&)>;
Arrays custom_derivative(const Body& function, const Arrays& arguments, bool is_reverse,
                         const Rule& rule);

template <bool kReverse, class Function, class DerivativeRule>
auto with_derivative(Function function, DerivativeRule rule) {
  return [=]<class... Arguments>(const Arguments&... arguments) {
    const std::tuple<Arguments...> all(arguments...);
    Flattened flat(function, all);
    const auto flat_rule = [&](const Arrays& primals, const Arrays& results, const Arrays& given) {
      if constexpr (kReverse) {
        return leaves_of(rule(rebuild(all, primals), flat.result(results), flat.result(given)));
      } else {
        return leaves_of(rule(rebuild(all, primals), flat.result(results), rebuild(all, given)));
      }
    };
    return flat.result(custom_derivative(flat.body(), leaves_of(all), kReverse, flat_rule));
  };
}
}  // namespace detail

// The pair of function(primal) and its derivative in the direction `tangent`.
template <class Function, class Primal, class Tangent>
auto jvp(const Function& function, const Primal& primal, const Tangent& tangent) {
  detail::Flattened flat(function, std::tuple<Primal>(primal));
  const auto both = detail::jvp(flat.body(), detail::leaves_of(primal), detail::leaves_of(tangent));
  return std::pair(flat.result(both.first), flat.result(both.second));
}

// The pair of function(primal) and a function from its cotangent to that of `primal`.
template <class Function, class Primal>
auto vjp(const Function& function, const Primal& primal) {
  detail::Flattened flat(function, std::tuple<Primal>(primal));
  const auto both = detail::vjp(flat.body(), detail::leaves_of(primal));
  return std::pair(flat.result(both.first), [primal, back = both.second](const auto& cotangent) {
    return detail::rebuild(primal, back(detail::leaves_of(cotangent)));
  });
}

// A function that returns the pair of the result and its gradient in the first argument. The
// result's first leaf is the scalar to differentiate, and any others are passed along.
template <class Function>
auto value_and_grad(Function function) {
  return [=]<class Primal>(const Primal& primal, const auto&... rest) {
    const auto of_first = [&](const auto& first) { return function(first, rest...); };
    detail::Flattened flat(of_first, std::tuple<Primal>(primal));
    const auto both = detail::value_and_grad(flat.body(), detail::leaves_of(primal));
    return std::pair(flat.result(both.first), detail::rebuild(primal, both.second));
  };
}

template <class Function>
auto grad(Function function) {
  return [=](const auto&... arguments) { return value_and_grad(function)(arguments...).second; };
}

// A function that maps `function` over an axis. Its results have that axis first.
template <class Function>
auto vmap(Function function, VmapOptions options = {}) {
  return [=]<class... Arguments>(const Arguments&... arguments) {
    if (!options.in_axes.empty() && options.in_axes.size() != sizeof...(Arguments)) {
      throw Error("TraceError", "vmap: in_axes must have one entry for each argument");
    }
    VmapOptions for_leaves{{}, options.axis_name, options.axis_size};
    size_t position = 0;
    for (const size_t count : {detail::leaves_of(arguments).size()...}) {
      const auto axis = options.in_axes.empty() ? 0 : options.in_axes[position++];
      for_leaves.in_axes.insert(for_leaves.in_axes.end(), count, axis);
    }
    const std::tuple<Arguments...> all(arguments...);
    detail::Flattened flat(function, all);
    return flat.result(detail::vmap(flat.body(), detail::leaves_of(all), for_leaves));
  };
}

// `function`, whose inner values reverse mode computes again instead of keeping them.
template <class Function>
auto remat(Function function) {
  return [=]<class... Arguments>(const Arguments&... arguments) {
    const std::tuple<Arguments...> all(arguments...);
    detail::Flattened flat(function, all);
    return flat.result(detail::remat(flat.body(), detail::leaves_of(all)));
  };
}

// `function` with a derivative of your own. `rule(arguments, result, tangents)` takes two tuples
// and the result, and gives the result's tangent. It must be linear in the tangents.
template <class Function, class Rule>
auto custom_jvp(Function function, Rule rule) {
  return detail::with_derivative<false>(function, rule);
}

// The same for reverse mode only: `rule(arguments, result, cotangent)` gives a tuple with a
// cotangent for each argument.
template <class Function, class Rule>
auto custom_vjp(Function function, Rule rule) {
  return detail::with_derivative<true>(function, rule);
}

}  // namespace tenon
