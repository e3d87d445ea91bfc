#include "compiler/passes/state_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tenon::compiler {
namespace {

bool mentions_symbol(const Dim& size, const Dim& symbol) {
  return std::ranges::count(size.symbols(), *symbol.as_symbol()) > 0;
}

// One pair, and what the program shows of it.
class PairedState {
 public:
  PairedState(Rewriter& rewriter, const SizeEvidence& evidence, const PairedPorts& ports)
      : rewriter_(rewriter),
        program_(rewriter.source()),
        evidence_(evidence),
        ports_(ports),
        input_(program_.inputs[ports.input]),
        before_(program_.tensor(program_.main.parameters[ports.input])),
        after_(program_.tensor(program_.main.results[ports.output])) {}

  // A size that the user gives holds for all state that shares its name, so these come first.
  void fix_given_sizes() {
    if (!ports_.start) return;
    if (input_.fallback) {
      fail("state: \"{}\" starts as its initializer, so give it no starting shape", input_.name);
    }
    if (ports_.start->size() != before_.rank()) refuse_start("their ranks differ");
    for (size_t axis = 0; axis < before_.rank(); ++axis) {
      const Dim &start = (*ports_.start)[axis], &size = before_.shape()[axis];
      if (start.is_unknown() || start == rewriter_.dim(size)) continue;
      if (!is_given(start)) refuse_start(fmt::format("no other input has a size {}", start.str()));
      if (start.constant() && !size.constant() && !stays_at(axis, start)) continue;
      if (is_given(rewriter_.dim(size))) {
        refuse_start(fmt::format("axis {} has to be {}", axis, rewriter_.dim(size).str()));
      }
      rewriter_.map_symbol(*size.as_symbol(), start);
    }
  }

  StateLayout lay_out(bool is_read) {
    StateLayout layout{.initial = input_.fallback};
    Shape starts = ports_.start.value_or(Shape(before_.rank(), Dim::unknown()));
    bool starts_filled = false;
    for (size_t axis = 0; axis < before_.rank(); ++axis) {
      const bool is_open = !rewriter_.dim(before_.shape()[axis]).constant();
      if (starts[axis].constant() && is_open) {
        layout.varies.push_back(true);
        starts_filled |= starts[axis] != 0;
      } else {
        layout.varies.push_back(starts[axis].is_unknown() && is_open && varies(axis, is_read));
      }
    }
    // A search starts from one beam.
    for (size_t axis = 0; axis < before_.rank() && !input_.fallback; ++axis) {
      if (!layout.varies[axis] || !starts[axis].is_unknown() || !is_gathered(axis)) continue;
      starts[axis] = 1;
      starts_filled |= has_only_numbers(layout);
    }
    if (starts_filled) layout.initial = starting_zeros(layout, starts);
    return layout;
  }

 private:
  bool is_given(const Dim& size) const { return is_given_by_inputs(rewriter_, size); }
  Shape next_sizes(size_t axis) const { return evidence_.alternatives(after_.shape()[axis]); }

  // Whether an axis that starts with this size still has it after a run.
  bool stays_at(size_t axis, const Dim& start) const {
    const std::string symbol = *before_.shape()[axis].as_symbol();
    return std::ranges::all_of(next_sizes(axis), [&](const Dim& next) {
      return proves_equal(rewriter_.dim(next.substitute({{symbol, start}})), start);
    });
  }

  // Whether a run can add to the axis, though it may then drop the oldest part.
  bool grows(size_t axis) const {
    const Dim& size = before_.shape()[axis];
    return std::ranges::any_of(next_sizes(axis), [&](const Dim& next) {
      if (next == size || !mentions_symbol(next, size)) return false;
      const Dim added = next - size;
      return evidence_.is_extended(size) || proves_less_equal(0, added) ||
             (!mentions_symbol(added, size) && !proves_less_equal(added, 0));
    });
  }

  // Whether the axis keeps its size, given that the sizes of other state that it meets are equal.
  bool keeps_its_size(size_t axis) const {
    const Dim& size = before_.shape()[axis];
    return std::ranges::all_of(next_sizes(axis), [&](const Dim& next) {
      std::map<std::string, Dim> equal;
      for (const std::string& symbol : next.symbols()) {
        const bool is_of_state =
            std::ranges::count(program_.main.binds, symbol) && !is_given(Dim::symbol(symbol));
        if (is_of_state) equal[symbol] = size;
      }
      return mentions_symbol(next, size) && next.substitute(equal) == size;
    });
  }

  // A branch that leaves a cache alone may give an empty stand-in for it.
  bool is_cache() const {
    bool has_stand_in = false;
    for (size_t axis = 0; axis < after_.rank(); ++axis) {
      const Shape sizes = next_sizes(axis);
      has_stand_in |= sizes.size() > 1 && std::ranges::count(sizes, Dim(0)) > 0;
    }
    return has_stand_in || input_.name.starts_with(kCachePrefix);
  }

  // Whether the program picks positions of the axis, as it does beams.
  bool is_gathered(size_t axis) const {
    return evidence_.is_gathered(program_.main.parameters[ports_.input], axis);
  }

  bool has_only_numbers(const StateLayout& layout) const {
    for (size_t axis = 0; axis < before_.rank(); ++axis) {
      if (!layout.varies[axis] && !rewriter_.dim(before_.shape()[axis]).constant()) return false;
    }
    return true;
  }

  // The size that the other inputs give to an axis.
  std::optional<Dim> find_match(size_t axis) const {
    const Dim& size = before_.shape()[axis];
    const auto any_given = [&](const Dim& other) { return is_given(other); };
    if (const std::optional<Dim> match = evidence_.match_in_main(size, any_given)) return match;
    // An initializer, or the length of a cache that a branch fills, need not fit the other branch.
    if (input_.fallback || (axis > 0 && is_cache())) return std::nullopt;
    // An empty axis meets many a check, such as a reshape's, so that shows nothing.
    const auto not_empty = [&](const Dim& other) { return other != 0 && is_given(other); };
    return evidence_.match_anywhere(size, not_empty);
  }

  bool varies(size_t axis, bool is_read) {
    const Dim& size = before_.shape()[axis];
    if (grows(axis)) return true;
    if (is_given(rewriter_.dim(size))) return false;
    if (const std::optional<Dim> match = find_match(axis)) {
      rewriter_.map_symbol(*size.as_symbol(), *match);
      return false;
    }
    if (keeps_its_size(axis)) return false;
    // What is replaced in each run can start empty only if the program takes it as a history.
    if (input_.fallback || !is_read || is_cache() || evidence_.is_extended(size)) return true;
    if (is_gathered(axis)) return true;
    refuse_to_guess(axis);
  }

  Constant starting_zeros(const StateLayout& layout, const Shape& starts) const {
    Integers shape;
    for (size_t axis = 0; axis < before_.rank(); ++axis) {
      const Dim size = layout.varies[axis] ? Dim(starts[axis].constant().value_or(0))
                                           : rewriter_.dim(before_.shape()[axis]);
      if (!size.constant()) {
        refuse_start(
            "an axis that changes its size can start filled only if all sizes are numbers");
      }
      shape.push_back(*size.constant());
    }
    const Dim bytes = element_count(as_dims(shape)) * size_of(before_.dtype());
    const auto zeros = std::make_shared<const std::vector<char>>(*bytes.constant() + size_t{1});
    return {.dtype = before_.dtype(), .shape = shape, .data = {zeros, zeros->data()}};
  }

  [[noreturn]] void refuse_start(const std::string& reason) const {
    fail("state: \"{}\" is {}, and cannot start as {}: {}", input_.name, before_.str(),
         str(*ports_.start), reason);
  }

  [[noreturn]] void refuse_to_guess(size_t axis) const {
    std::vector<std::string> example(before_.rank(), "?");
    example[axis] = "SIZE";
    fail(
        "state: the model does not show the size at which axis {0} of \"{1}\" starts: no other "
        "input decides it, and a run changes it from {2} to {3}\n  pair \"{1}\" with \"{4}[{5}]\", "
        "where SIZE is a number or the name of an input's size",
        axis, input_.name, before_.shape()[axis].str(), after_.shape()[axis].str(),
        program_.outputs[ports_.output].name, fmt::to_string(fmt::join(example, ", ")));
  }

  Rewriter& rewriter_;
  const Program& program_;
  const SizeEvidence& evidence_;
  const PairedPorts& ports_;
  const Input& input_;
  const abstract::Tensor& before_;
  const abstract::Tensor& after_;
};

}  // namespace

bool is_given_by_inputs(const Rewriter& rewriter, const Dim& size) {
  return rewriter.builder().in_scope(size) &&
         std::ranges::all_of(size.symbols(), [&](const std::string& name) {
           return std::ranges::count(rewriter.source().main.binds, name) > 0;
         });
}

std::vector<StateLayout> lay_out_state(Rewriter& rewriter, const std::vector<PairedPorts>& pairs) {
  const Block& main = rewriter.source().main;
  const SizeEvidence evidence(rewriter.source());
  std::unordered_set<ValueId> used(main.results.begin(), main.results.end());
  for (const Node& node : main.nodes) for_each_use(node, [&](ValueId id) { used.insert(id); });

  for (const PairedPorts& ports : pairs) PairedState(rewriter, evidence, ports).fix_given_sizes();
  std::vector<StateLayout> layouts;
  for (const PairedPorts& ports : pairs) {
    const bool is_read = used.contains(main.parameters[ports.input]);
    layouts.push_back(PairedState(rewriter, evidence, ports).lay_out(is_read));
  }
  return layouts;
}

}  // namespace tenon::compiler
