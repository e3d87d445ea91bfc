// Turns inputs that a caller would feed back from outputs into refs.
#include <algorithm>
#include <charconv>
#include <set>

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
size_t position_of(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) {
    fail("state: the model has no {0} \"{1}\"\n  its {0}s are {2}", kind, name, list_names(ports));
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
        rewriter_(builder_, program, [this](Rewriter&, const Node& node) { return append(node); }),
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
    for (const Node& node : source_.main.nodes) {
      if (node.is(kConcat)) concatenations_.insert(&node);
    }

    const Values results = rewriter_.replay(source_.main);
    for (const State& state : states_) {
      if (state.appended || state.after == state.before) continue;
      builder_.set_label(source_.inputs[state.input].name);
      update(state.ref, rewriter_.value(state.after));
    }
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
    bool appended = false;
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

  // A branch that leaves the state alone may give an empty stand-in for it, as a merged decoder's
  // does for the encoder's cache. That shows as a zero on an axis that cannot change.
  void update(Value ref, Value next) {
    const auto assign = [&] { return builder_.apply_all(kRefAssign, {ref, next}); };
    const Shape shape = contents(ref).shape();
    Value is_stand_in;
    const bool is_from_branch = next.producer() && next.producer()->is(kCond);
    for (size_t axis = 0; is_from_branch && axis < shape.size(); ++axis) {
      if (shape[axis].is_unknown() || shape[axis] == next.dim(axis)) continue;
      const Value is_empty =
          less(size(builder_, next.dim(axis)), size(builder_, min(shape[axis], 1)));
      is_stand_in = is_stand_in ? is_stand_in | is_empty : is_empty;
    }
    const auto keep = [] { return Values(); };
    is_stand_in ? cond(is_stand_in, keep, assign) : assign();
  }

  std::optional<Values> append(const Node& node) {
    if (!concatenations_.contains(&node)) return std::nullopt;
    const auto state = std::ranges::find_if(states_, [&](const State& each) {
      return each.after == node.results[0] && each.before == node.operands[0];
    });
    const int64_t axis = node.attributes.integer("axis");
    if (state == states_.end() || !contents(state->ref).shape()[axis].is_unknown())
      return std::nullopt;
    for (const ValueId part : std::span(node.operands).subspan(1)) {
      ref_append(state->ref, rewriter_.value(part), axis);
    }
    state->appended = true;
    return Values{
        ref_get_as(state->ref, rewriter_.type(source_.type(state->after)).as<Tensor>().shape())};
  }

  const Program& source_;
  Builder builder_;
  Rewriter rewriter_;
  std::vector<bool> is_state_, is_update_;
  std::vector<State> states_;
  std::vector<PairedPorts> ports_;        // One for each of `states_`.
  std::vector<std::string> lengths_;      // The symbols that now come from a growing axis.
  std::set<const Node*> concatenations_;  // Those of main, which run exactly once.
};

}  // namespace

std::vector<StatePair> automatic_pairs(const Program& program) {
  std::vector<StatePair> pairs;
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

Program pair_state(const Program& program, const Environment& environment,
                   const std::vector<StatePair>& pairs) {
  Pairing pairing(program, environment);
  for (const StatePair& pair : pairs) pairing.add(pair);
  return pairing.finish();
}

}  // namespace tenon::compiler
