// Turns inputs that a caller would feed back from outputs into refs.
#include <algorithm>
#include <charconv>
#include <functional>
#include <set>
#include <utility>

#include "compiler/ops/control.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/table.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/state_layout.h"

namespace tenon::compiler {
namespace {

using abstract::Tensor;

template <class Port>
std::string list_names(const std::vector<Port>& ports) {
  constexpr size_t kMostShown = 8;
  std::string names;
  for (size_t i = 0; i < std::min(ports.size(), kMostShown); ++i) {
    names += fmt::format("{}\"{}\"", i ? ", " : "", ports[i].name);
  }
  if (ports.size() > kMostShown) names += fmt::format(" and {} more", ports.size() - kMostShown);
  return ports.empty() ? "none" : names;
}

template <class Port>
size_t position_of(const std::vector<Port>& ports, const std::string& name, std::string_view kind,
                   std::string_view option = "state") {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) {
    fail("{3}: the model has no {0} \"{1}\"\n  its {0}s are {2}", kind, name, list_names(ports),
         option);
  }
  return found - ports.begin();
}

// A number, the name of a size, or ? for whatever the program shows.
Dim parse_starting_size(std::string_view text) {
  constexpr std::string_view kPadding = " \"";
  text.remove_prefix(std::min(text.find_first_not_of(kPadding), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kPadding) + 1));
  if (text == "?") return Dim::unknown();
  int64_t number = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end) return Dim::symbol(std::string(text));
  if (number < 0) fail("state: \"{}\" is not a size", text);
  return number;
}

// Splits "next[batch, 16]" into the output's name and the starting shape.
std::pair<std::string, std::optional<Shape>> parse_output(const std::string& text,
                                                          const std::vector<Output>& outputs) {
  const size_t open = text.rfind('[');
  if (open == text.npos || !text.ends_with(']') || std::ranges::count(outputs, text, &Output::name))
    return {text, std::nullopt};
  Shape shape;
  for (size_t begin = open + 1; begin + 1 < text.size();) {
    const size_t end = text.find_first_of(",]", begin);
    shape.push_back(parse_starting_size(std::string_view(text).substr(begin, end - begin)));
    begin = end + 1;
  }
  return {text.substr(0, open), shape};
}

class Pairing {
 public:
  Pairing(const Program& program, const Environment& environment)
      : source_(program),
        builder_(environment),
        rewriter_(builder_, program, [this](Rewriter&, const Node& node) { return branch(node); }),
        is_state_(program.inputs.size()),
        is_update_(program.outputs.size()) {}

  void add(const StatePair& pair) {
    const size_t input = position_of(source_.inputs, pair.input, "input");
    const auto [output_name, start] = parse_output(pair.output, source_.outputs);
    const size_t output = position_of(source_.outputs, output_name, "output");
    if (is_state_[input]) fail("state: input \"{}\" is paired twice", pair.input);
    const State state{input, source_.main.parameters[input], source_.main.results[output]};
    const Type &before = source_.type(state.before), &after = source_.type(state.after);
    if (!can_follow(before, after)) {
      fail(
          "state: output \"{}\" is {}, so it cannot be the next value of input \"{}\", which is "
          "{}\n  a pair must be tensors of one dtype and rank, whose fixed sizes agree",
          output_name, after.str(), pair.input, before.str());
    }
    is_state_[input] = is_update_[output] = true;
    states_.push_back(state);
    ports_.push_back({.input = input, .output = output, .start = start});
  }

  Program finish() {
    for (size_t i = 0; i < source_.inputs.size(); ++i) {
      if (is_state_[i]) continue;
      const ValueId id = source_.main.parameters[i];
      rewriter_.map(id, builder_.input(source_.inputs[i], source_.type(id)));
    }
    const std::vector<StateLayout> layouts = lay_out_state(rewriter_, ports_);
    for (size_t i = 0; i < states_.size(); ++i) declare(states_[i], layouts[i]);
    for (const State& state : states_) read(state);
    survey();
    for (const State& state : states_) plan_update(state, source_.main, state.after);

    const Values results = replay_and_update(source_.main);
    std::vector<Output> outputs;
    Values kept;
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_update_[i]) continue;
      outputs.push_back(source_.outputs[i]);
      kept.push_back(results[i]);
    }
    return builder_.finish(std::move(outputs), kept);
  }

 private:
  struct State {
    size_t input;
    ValueId before, after;
    Value ref;
  };

  struct Update {
    const State* state;
    ValueId next;
  };

  static bool can_follow(const Type& before, const Type& after) {
    const Tensor *a = before.get_if<Tensor>(), *b = after.get_if<Tensor>();
    return a && b && a->dtype() == b->dtype() &&
           std::ranges::equal(a->shape(), b->shape(), [](const Dim& x, const Dim& y) {
             return !proves_different(x, y) || !x.constant();
           });
  }

  void declare(State& state, const StateLayout& layout) {
    const Tensor& before = source_.tensor(state.before);
    Shape shape;
    for (size_t axis = 0; axis < before.rank(); ++axis) {
      shape.push_back(layout.varies[axis] ? Dim::unknown() : rewriter_.dim(before.shape()[axis]));
    }
    Input input = source_.inputs[state.input];
    input.fallback = layout.initial;
    state.ref = builder_.input(std::move(input), abstract::Ref{Tensor(before.dtype(), shape)});
  }

  // Reads the state as it was before the run. Mostly only its length is wanted.
  void read(const State& state) {
    builder_.set_label(source_.inputs[state.input].name);
    const Value old = ref_get(state.ref);
    const Shape& declared = source_.tensor(state.before).shape();
    Shape shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const std::optional<std::string> name = declared[axis].as_symbol();
      const bool is_free = contents(state.ref).shape()[axis].is_unknown();
      if (name && is_free && !std::ranges::count(lengths_, *name) &&
          !is_given_by_inputs(rewriter_, declared[axis])) {
        lengths_.push_back(*name);
        rewriter_.map_symbol(*name, old.dim(axis));
      }
      shape.push_back(rewriter_.dim(declared[axis]));
    }
    rewriter_.map(state.before, shape == old.shape() ? old : ref_get_as(state.ref, shape));
  }

  void survey() {
    const auto survey_block = [&](const Block& block) {
      for (const ValueId id : block.results) ++use_counts_[id];
      for (const Node& node : block.nodes) {
        if (!node.is(kCond)) continue;
        for (const ValueId id : node.results) cond_that_makes_[{&block, id}] = &node;
      }
    };
    survey_block(source_.main);
    for_each_node(source_.main, [&](const Node& node) {
      for (const ValueId id : node.operands) ++use_counts_[id];
      std::ranges::for_each(node.regions, survey_block);
      Attributes::for_each_dim(node.attributes, [&](const Dim& size) {
        for (std::string& name : size.symbols()) used_symbols_.insert(std::move(name));
      });
    });
  }

  // A branch that leaves the state alone may give an empty stand-in for it, as a merged decoder's
  // does for the encoder's cache. That shows as a zero on an axis that cannot change.
  static bool is_stand_in(Value ref, const Shape& next) {
    return !std::ranges::equal(contents(ref).shape(), next, [](const Dim& held, const Dim& size) {
      return size != 0 || held == 0 || held.is_unknown();
    });
  }

  // Whether the result of a `cond` is only the next state, and each branch could assign its own.
  bool can_update_in_branches(const State& state, const Node& node, size_t result) {
    const auto is_used = [&](const Dim& size) {
      const std::string name = size.as_symbol().value_or("");
      return used_symbols_.contains(name) && std::ranges::count(node.binds, name) > 0;
    };
    const auto fits = [&](const Block& branch) {
      const Shape& next = source_.tensor(branch.results[result]).shape();
      return is_stand_in(state.ref, next) ||
             std::ranges::equal(contents(state.ref).shape(), next,
                                std::not_fn(abstract::proves_different));
    };
    const ValueId id = node.results[result];
    return use_counts_[id] == 1 && std::ranges::none_of(source_.tensor(id).shape(), is_used) &&
           std::ranges::all_of(node.regions, fits);
  }

  // The assignment goes where the value is made, since only there can it be done in place.
  void plan_update(const State& state, const Block& block, ValueId next) {
    if (const auto found = cond_that_makes_.find({&block, next}); found != cond_that_makes_.end()) {
      const Node& node = *found->second;
      const size_t result = std::ranges::find(node.results, next) - node.results.begin();
      if (can_update_in_branches(state, node, result)) {
        dropped_.insert(next);
        for (const Block& branch : node.regions) plan_update(state, branch, branch.results[result]);
        return;
      }
    }
    if (next != state.before) updates_[&block].push_back({&state, next});
  }

  Values replay_and_update(const Block& block) {
    const Values results = rewriter_.replay(block);
    for (const Update& each : updates_[&block]) {
      const std::string outer = builder_.set_label(source_.inputs[each.state->input].name);
      update(each.state->ref, rewriter_.value(each.next), &block != &source_.main);
      builder_.set_label(outer);
    }
    return results;
  }

  // A `cond`, without the results that its branches assign to the state.
  std::optional<Values> branch(const Node& node) {
    if (!node.is(kCond)) return std::nullopt;
    const auto kept_results = [&](const Block& block) {
      const Values all = replay_and_update(block);
      Values kept;
      for (size_t i = 0; i < all.size(); ++i) {
        if (!dropped_.contains(node.results[i])) kept.push_back(all[i]);
      }
      return kept;
    };
    const Values kept = cond(
        rewriter_.value(node.operands[0]), [&] { return kept_results(node.regions[0]); },
        [&] { return kept_results(node.regions[1]); });
    Values results;
    for (auto next = kept.begin(); const ValueId id : node.results)
      results.push_back(dropped_.contains(id) ? Value() : *next++);
    return results;
  }

  void update(Value ref, Value next, bool is_in_branch) {
    const bool is_from_branch = is_in_branch || (next.producer() && next.producer()->is(kCond));
    if (is_from_branch && is_stand_in(ref, next.shape())) return;
    const Shape shape = contents(ref).shape();
    Value turns_out_empty;
    for (size_t axis = 0; is_from_branch && axis < shape.size(); ++axis) {
      if (shape[axis].is_unknown() || shape[axis] == next.dim(axis)) continue;
      const Value is_empty =
          less(size(builder_, next.dim(axis)), size(builder_, min(shape[axis], 1)));
      turns_out_empty = turns_out_empty ? turns_out_empty | is_empty : is_empty;
    }
    const auto assign = [&] { return builder_.apply_all(kRefAssign, {ref, next}); };
    const auto keep = [] { return Values(); };
    turns_out_empty ? cond(turns_out_empty, keep, assign) : assign();
  }

  const Program& source_;
  Builder builder_;
  Rewriter rewriter_;
  std::vector<bool> is_state_, is_update_;
  std::vector<State> states_;
  std::vector<PairedPorts> ports_;    // One for each of `states_`.
  std::vector<std::string> lengths_;  // The symbols that now come from a growing axis.
  std::unordered_map<ValueId, int> use_counts_;
  std::set<std::string> used_symbols_;
  std::map<std::pair<const Block*, ValueId>, const Node*> cond_that_makes_;
  std::map<const Block*, std::vector<Update>> updates_;  // To be done at the end of each block.
  std::set<ValueId> dropped_;                            // Results of a `cond` that become those.
};

}  // namespace

std::vector<StatePair> automatic_pairs(const Program& program) {
  std::vector<StatePair> pairs;
  // A checkpoint's cache, or a saved program's, is state already. Other refs do not count.
  bool is_paired = false;
  for (size_t i = 0; i < program.main.parameters.size(); ++i) {
    is_paired |= program.type(program.main.parameters[i]).is<abstract::Ref>() &&
                 program.inputs[i].name.starts_with(kCachePrefix);
  }
  if (is_paired) return pairs;
  for (const Input& input : program.inputs) {
    if (!input.name.starts_with(kCachePrefix)) continue;
    const std::string output = "present." + input.name.substr(kCachePrefix.size());
    if (std::ranges::count(program.outputs, output, &Output::name))
      pairs.push_back({input.name, output});
  }
  if (pairs.empty()) {
    fail(
        "state \"auto\" found no input past_key_values.X with an output present.X\n  name the "
        "pairs instead; the inputs are {}, and the outputs are {}",
        list_names(program.inputs), list_names(program.outputs));
  }
  return pairs;
}

Program keep_outputs(Program program, const Environment& environment,
                     const std::vector<std::string>& names) {
  const std::vector<Output> outputs = std::exchange(program.outputs, {});
  const ValueIds results = std::exchange(program.main.results, {});
  for (const std::string& name : names) {
    const size_t position = position_of(outputs, name, "output", "outputs");
    program.outputs.push_back(outputs[position]);
    program.main.results.push_back(results[position]);
  }
  return rewrite(program, environment, {});
}

Program pair_state(const Program& program, const Environment& environment,
                   const std::vector<StatePair>& pairs) {
  Pairing pairing(program, environment);
  for (const StatePair& pair : pairs) pairing.add(pair);
  return pairing.finish();
}

}  // namespace tenon::compiler
