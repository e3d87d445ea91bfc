// Control flow that depends on tensors. Bodies may use any Array or Ref in scope. Sizes may differ
// between branches and iterations; dtypes and ranks may not.
#pragma once

#include "tenon/sdk/tree.h"

namespace tenon {

namespace detail {
Arrays cond(const Array& predicate, const Body& then, const Body& otherwise);
Arrays while_loop(const Body& condition, const Body& body, const Arrays& initial);
Arrays scan(const Body& body, const Arrays& initial, const Arrays& sequences,
            const std::optional<Dim>& length, bool reverse);
}  // namespace detail

// then() if the bool scalar holds, and else otherwise().
template <class Then, class Otherwise>
auto cond(const Array& predicate, const Then& then, const Otherwise& otherwise) {
  detail::Flattened first(then, std::tuple());
  detail::Flattened second(otherwise, std::tuple());
  return first.result(detail::cond(predicate, first.body(), second.body()));
}

// while (condition(carried)) carried = body(carried);
template <class Condition, class Body, class Tree>
auto while_loop(const Condition& condition, const Body& body, const Tree& initial) {
  detail::Flattened test(condition, std::tuple<Tree>(initial));
  detail::Flattened step(body, std::tuple<Tree>(initial));
  return detail::rebuild(initial,
                         detail::while_loop(test.body(), step.body(), detail::leaves_of(initial)));
}

struct ScanOptions {
  std::optional<Dim> length;  // Needed only if there are no sequences.
  bool reverse = false;
};

// `body(carried, slice)` takes one slice along the first axis of the sequences, and returns a pair:
// the next carried tree and a slice of the output. Returns the last one and the stacked slices.
template <class Body, class Carried, class Sequences>
auto scan(const Body& body, const Carried& initial, const Sequences& sequences,
          const ScanOptions& options = {}) {
  detail::Flattened step(body, std::tuple<Carried, Sequences>(initial, sequences));
  return step.result(detail::scan(step.body(), detail::leaves_of(initial),
                                  detail::leaves_of(sequences), options.length, options.reverse));
}

}  // namespace tenon
