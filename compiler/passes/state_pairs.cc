// Turns inputs that a caller would feed back from outputs into refs.
#include <algorithm>
#include <set>

#include "compiler/ops/control.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/table.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/rewriter.h"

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
    const size_t output = position_of(source_.outputs, pair.output, "output");
    if (is_state_[input]) fail("state: input \"{}\" is paired twice", pair.input);
    const State state{input, source_.main.parameters[input], source_.main.results[output]};
    const Type &before = source_.type(state.before), &after = source_.type(state.after);
    if (!can_follow(before, after)) {
      fail(
          "state: output \"{}\" is {}, so it cannot be the next value of input \"{}\", which is "
          "{}\n  a pair must be tensors of one dtype and rank, whose fixed sizes agree",
          pair.output, after.str(), pair.input, before.str());
    }
    is_state_[input] = is_update_[output] = true;
    states_.push_back(state);
  }

  Program finish() {
    for (size_t i = 0; i < source_.inputs.size(); ++i) {
      if (is_state_[i]) continue;
      const ValueId id = source_.main.parameters[i];
      rewriter_.map(id, builder_.input(source_.inputs[i], source_.type(id)));
    }
    for (const State& state : states_) identify_sizes(state);
    for (State& state : states_) declare(state);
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

  // Whether the caller's other inputs settle this size.
  bool is_given(const Dim& size) const {
    return builder_.in_scope(size) &&
           std::ranges::all_of(size.symbols(), [&](const std::string& name) {
             return std::ranges::count(source_.main.binds, name) > 0;
           });
  }

  // Exporters often name a state's batch size apart from that of the inputs. The first state can be
  // made only if the two are known to be one, which the program's own checks show.
  void identify_sizes(const State& state) {
    for (const Dim& size : source_.tensor(state.before).shape()) {
      const std::optional<std::string> name = size.as_symbol();
      if (!name || builder_.in_scope(rewriter_.dim(size))) continue;
      if (const std::optional<Dim> same = given_size_like(size)) rewriter_.map_symbol(*name, *same);
    }
  }

  std::optional<Dim> given_size_like(const Dim& size) const {
    for (const Node& node : source_.main.nodes) {
      if (!node.is(kRequire)) continue;
      const auto relation = Relation(node.attributes.integer("relation"));
      const Dim left = rewriter_.dim(node.attributes.dim("left"));
      const Dim right = rewriter_.dim(node.attributes.dim("right"));
      if (relation == Relation::kLessEqual) continue;
      if (left == size && is_given(right)) return right;
      if (!is_given(left)) continue;
      if (right == size || (relation == Relation::kBroadcasts && right == broadcast(left, size)))
        return left;
    }
    return std::nullopt;
  }

  // An axis grows unless its size is fixed, or is the same after a run.
  void declare(State& state) {
    const Tensor &before = source_.tensor(state.before), &after = source_.tensor(state.after);
    Shape shape;
    for (size_t axis = 0; axis < before.rank(); ++axis) {
      const Dim size = rewriter_.dim(before.shape()[axis]);
      const bool stays = size.constant() || size == rewriter_.dim(after.shape()[axis]) ||
                         (builder_.in_scope(size) && !grows(state, axis));
      shape.push_back(stays ? size : Dim::unknown());
    }
    state.ref =
        builder_.input(source_.inputs[state.input], abstract::Ref{Tensor(before.dtype(), shape)});
  }

  // Whether the size after a run is the size before plus something.
  bool grows(const State& state, size_t axis) const {
    const Dim &before = source_.tensor(state.before).shape()[axis],
              &after = source_.tensor(state.after).shape()[axis];
    const std::optional<std::string> name = before.as_symbol();
    return name && after != before && !std::ranges::count((after - before).symbols(), *name);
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
      if (name && is_free && !std::ranges::count(lengths_, *name) && !is_given(declared[axis])) {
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
  std::vector<std::string> lengths_;      // The symbols that now come from a growing axis.
  std::set<const Node*> concatenations_;  // Those of main, which run exactly once.
};

}  // namespace

std::vector<StatePair> automatic_pairs(const Program& program) {
  constexpr std::string_view kPast = "past_key_values.";
  std::vector<StatePair> pairs;
  for (const Input& input : program.inputs) {
    if (!input.name.starts_with(kPast)) continue;
    const std::string output = "present." + input.name.substr(kPast.size());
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
