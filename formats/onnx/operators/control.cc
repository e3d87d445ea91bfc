// Branches and loops.
#include "compiler/ops/control.h"

#include <algorithm>

#include "compiler/ops/lists.h"
#include "formats/onnx/node_order.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"
#include "formats/onnx/scope.h"

namespace tenon::formats::onnx {
namespace {

Value as_predicate(Value x) {
  if (x.dtype() != abstract::boolean) fail("a condition must be bool, not {}", x.tensor().str());
  return reshape(x, {});
}

Values part_of(const Values& values, size_t first, size_t last) {
  return {values.begin() + first, values.begin() + last};
}

void append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

Values identity(const Node& node) {
  return node.scope().returning({node.scope().argument(node, 0)});
}

// ---- If ----

struct BranchFault {
  bool branch;
  std::string message;
};

Values if_node(const Node& node) {
  Scope& scope = node.scope();
  const Value predicate = as_predicate(node[0]);
  const auto branch = [&](bool which) {
    return scope.returning(scope.call(node, which ? "then_branch" : "else_branch", {}));
  };
  if (const std::optional<double> known = known_scalar(predicate)) return branch(*known != 0);

  const auto tentative = [&](bool which) {
    try {
      return branch(which);
    } catch (const DeferredImport&) {
      throw;
    } catch (const Error& error) {
      throw BranchFault{which, error.what()};
    }
  };
  try {
    return cond(
        predicate, [&] { return tentative(true); }, [&] { return tentative(false); });
  } catch (const BranchFault& fault) {
    // Exporters keep branches for shapes that the model never has. Only taking one is a fault.
    node.builder.require(as_sizes(convert(predicate, abstract::uint8))[0], Relation::kEqual,
                         !fault.branch, "the branch that was taken cannot run: " + fault.message);
    return branch(!fault.branch);
  } catch (const DeferredImport&) {
    throw;
  } catch (const Error&) {
    // The branches differ in rank, so the program can hold only one of them.
    scope.context.signature.defer_for(predicate);
    throw;
  }
}

// ---- Loop ----

// Thrown on finding that a loop needs more than a fixed number of equally shaped iterations.
struct IsNotCounted {};

// Thrown on finding that a turn gives a carried value another rank.
struct ChangesRank {};

class Loop {
 public:
  explicit Loop(const Node& node) : node_(node), builder_(node.builder), condition_(node.get(1)) {
    for (size_t i = 2; i < node.inputs().size(); ++i) {
      initial_.push_back(node[i]);
      is_optional_.push_back(node.scope().argument(node, i).is_optional);
    }
  }

  Values lower() {
    try {
      return remaining_turns();
    } catch (const ChangesRank&) {
      take_first_turn();
      return remaining_turns();
    }
  }

 private:
  // As a scan where they can be one, which needs no lists and can be differentiated.
  Values remaining_turns() {
    try {
      if (node_.has(0)) return returning(counted());
    } catch (const IsNotCounted&) {  // NOLINT(bugprone-empty-catch)
    }
    return returning(conditional());
  }

  // A sum that starts as a scalar takes its rank in the first turn, so that turn stands alone.
  void take_first_turn() {
    const Value first = size(builder_, 0);
    builder_.require(
        as_sizes(convert(goes_on(starts(), first), abstract::uint8))[0], Relation::kEqual, 1,
        "the loop must take a turn, since a carried value gets its rank from the first");
    turns_taken_ = 1;
    const Values results = step(first, initial_);
    condition_ = results[0];
    first_slices_ = part_of(results, 1 + initial_.size(), results.size());
    initial_ = part_of(results, 1, 1 + initial_.size());
  }

  Value truth() const { return scalar(builder_, 1, abstract::boolean); }
  Value starts() const { return condition_ ? as_predicate(condition_) : truth(); }
  Value goes_on(Value condition, Value iteration) const {
    return node_.has(0) ? condition & less(iteration, limit()) : condition;
  }
  Value limit() const { return reshape(node_[0], {}); }

  // The counter and the condition are scalars, unless the body declares them as vectors.
  Value as_declared(Value scalar, size_t input) const {
    const AttributeProto* body = node_.find_attribute("body");
    if (!body || body->graphs.empty() || input >= body->graphs[0].inputs.size()) return scalar;
    const auto& shape = body->graphs[0].inputs[input].type.shape;
    return shape && !shape->empty() ? reshape(scalar, {1}) : scalar;
  }

  // The body's results: whether to go on, the carried values, and the slices of the other outputs.
  Values step(Value iteration, const Values& carried) {
    Bindings arguments{{as_declared(iteration, 0)}, {as_declared(truth(), 1)}};
    for (size_t i = 0; i < carried.size(); ++i) arguments.push_back({carried[i], is_optional_[i]});
    results_ = node_.scope().call(node_, "body", arguments);
    if (results_.size() <= carried.size())
      fail("its body must return a condition and {} carried values", carried.size());
    // The standard ignores the body's condition if the loop is given none. ONNX Script writes
    // `break` that way, and ONNX Runtime obeys it.
    Values values{as_predicate(results_[0].value)};
    for (size_t i = 1; i < results_.size(); ++i) {
      const bool wraps = i <= carried.size() && is_optional_[i - 1] && !results_[i].is_optional;
      values.push_back(wraps ? list_of({results_[i].value}) : results_[i].value);
    }
    for (size_t i = 0; i < carried.size() && turns_taken_ == 0; ++i) {
      const bool are_tensors = carried[i].type().is<Tensor>() && values[1 + i].type().is<Tensor>();
      if (are_tensors && carried[i].rank() != values[1 + i].rank()) throw ChangesRank();
    }
    return values;
  }

  // A carried value that starts as an optional ends as what the body makes of it.
  Values returning(const Values& values) const {
    Bindings outputs;
    for (size_t i = 0; i < values.size(); ++i) {
      const bool is_optional = results_[i + 1].is_optional;
      const bool unwraps = i < initial_.size() && is_optional_[i] && !is_optional;
      outputs.push_back(
          {unwraps ? list_get(values[i], size(builder_, 0)) : values[i], is_optional});
    }
    return node_.scope().returning(outputs);
  }

  Values counted() {
    const Dim length =
        max(as_sizes(select(starts(), limit(), scalar_like(limit(), 0)))[0] - turns_taken_, 0);
    const size_t count = initial_.size();
    const AttributeProto* graph = node_.find_attribute("body");
    const bool is_numbered = graph && std::ranges::any_of(graph->graphs, uses_first_input);
    bool is_built = false;
    const auto body = [&](const Values& given) {
      is_built = false;
      Values results =
          step(is_numbered ? given[count] : size(builder_, 0), part_of(given, 0, count));
      if (known_scalar(results[0]) != 1) throw IsNotCounted();
      results.erase(results.begin());
      if (is_numbered) results.insert(results.begin() + count, given[count] + 1);
      is_built = true;
      return results;
    };
    try {
      Values initial = initial_;
      if (is_numbered) initial.push_back(size(builder_, turns_taken_));
      Values results = scan(builder_, length, initial, {}, false, body);
      if (is_numbered) results.erase(results.begin() + count);
      for (size_t i = 0; i < first_slices_.size(); ++i) {
        results[count + i] = concat({unsqueeze(first_slices_[i], {0}), results[count + i]}, 0);
      }
      return results;
    } catch (const Error&) {
      if (is_built) throw IsNotCounted();  // The shape of a slice is known only inside the body.
      throw;
    }
  }

  Values conditional() {
    const size_t count = initial_.size(), outputs = std::max(node_.output_count(), count);
    // It carries the iteration, the loop's own values, and a list of slices for each other output.
    Values initial{size(builder_, turns_taken_)};
    append(initial, initial_);
    for (const Value& slice : first_slices_) initial.push_back(list_of({slice}));
    initial.resize(1 + outputs, list_empty(builder_, Type()));
    const auto body = [&](const Values& given) {
      const Values results = step(given[0], part_of(given, 1, 1 + count));
      if (results.size() < given.size())
        fail("its body must return {} values, not {}", given.size(), results.size());
      Values next{goes_on(results[0], given[0] + 1), given[0] + 1};
      for (size_t i = 1; i < given.size(); ++i)
        next.push_back(i <= count ? results[i] : list_insert(given[i], results[i], given[0]));
      return next;
    };
    Values last = while_loop(goes_on(starts(), initial[0]), initial, body);
    for (size_t i = 1 + count; i < last.size(); ++i) last[i] = stacked(last[i]);
    return part_of(last, 1, last.size());
  }

  Value stacked(Value slices) const {
    const abstract::Tensor& item =
        slices.type().as<abstract::List>().element.as<abstract::Tensor>();
    Shape empty{0};
    for (const Dim& size : item.shape()) empty.push_back(size.is_unknown() ? 0 : size);
    return cond(
        equal(list_length(slices), size(builder_, 0)),
        [&] { return Values{full(builder_, empty, 0, item.dtype())}; },
        [&] { return Values{list_concat(slices, 0, true)}; })[0];
  }

  const Node& node_;
  Builder& builder_;
  // Where the turns that are still to be built start from.
  Value condition_;
  Values initial_;
  int64_t turns_taken_ = 0;
  Values first_slices_;
  std::vector<bool> is_optional_;
  Bindings results_;  // Of the body, when it was last built.
};

// ---- Scan ----

Values scan_along_axes(const Node& node, const Values& inputs) {
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    fail("num_scan_inputs must be from 1 to {}", inputs.size());
  const size_t count = inputs.size() - scanned;
  const Integers axes = entries(node, "scan_input_axes", scanned, 0);
  const Integers backwards =
      entries(node, node.opset < 9 ? "directions" : "scan_input_directions", scanned, 0);
  Values sequences;
  for (int64_t i = 0; i < scanned; ++i) {
    const Value sequence = move_axis(inputs[count + i], axes[i], 0);
    sequences.push_back(backwards[i] ? flip(sequence, 0) : sequence);
  }
  Values results = scan(node.builder, sequences[0].dim(0), part_of(inputs, 0, count), sequences,
                        false, [&](const Values& given) { return node.call("body", given); });
  const Integers result_axes = entries(node, "scan_output_axes", results.size() - count, 0);
  const Integers prepends = entries(node, "scan_output_directions", results.size() - count, 0);
  for (size_t i = 0; i < result_axes.size(); ++i) {
    Value& result = results[count + i];
    result = move_axis(prepends[i] ? flip(result, 0) : result, 0, result_axes[i]);
  }
  return results;
}

// In opset 8 everything has a batch axis in front, and the first input gives the lengths.
Values scan_node(const Node& node) {
  const bool is_batched = node.opset < 9;
  Values inputs;
  for (size_t i = is_batched; i < node.inputs().size(); ++i) inputs.push_back(node[i]);
  if (!is_batched || inputs.empty()) return scan_along_axes(node, inputs);
  if (node.has(0))
    fail("sequence_lens, of opset 8, is not supported\n  export the model with a later opset");
  return scan(node.builder, inputs[0].dim(0), {}, inputs, false,
              [&](const Values& sample) { return scan_along_axes(node, sample); });
}

constexpr Operator kControl[] = {
    {"Identity", identity},
    {"If", if_node},
    {"Loop", +[](const Node& node) { return Loop(node).lower(); }},
    {"Scan", scan_node},
};

}  // namespace

Family control_operators() { return kControl; }

}  // namespace tenon::formats::onnx
