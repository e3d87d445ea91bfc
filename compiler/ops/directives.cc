#include "compiler/ops/directives.h"

#include "compiler/ir/captures.h"
#include "compiler/ops/transform_rules.h"
#include "compiler/ops/types.h"

namespace tenon::compiler {
namespace {

void require_like(const Values& given, const Types& wanted, std::string_view of) {
  if (given.size() != wanted.size()) {
    fail("a custom derivative must return one value for each of the {} {}s, not {}", wanted.size(),
         of, given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const Tensor& like = wanted[i].as<Tensor>();
    const std::string what = fmt::format("a custom derivative gives {} for {} {}, which is {}",
                                         given[i].tensor().str(), of, i, like.str());
    if (given[i].dtype() != like.dtype() || given[i].rank() != like.rank()) fail("{}", what);
    for (size_t axis = 0; axis < like.rank(); ++axis) {
      given[i].builder->require(given[i].dim(axis), Relation::kEqual, like.shape()[axis], what);
    }
  }
}

}  // namespace

constinit const Operation kStopGradient{
    .word = {"stop_gradient", "x", "", "x, with a derivative of zero."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types { return {call[0].tensor().without_elements()}; },
    .derivative = zero_derivative,
    .batch = over_leading_axes,
};

constinit const Operation kCustomDerivative{
    .word = {"custom_derivative", "arguments*", "reverse:int",
             "The results of the first region, which the second differentiates."},
    .form = Form::kHost};

// Both are distinct because what they mean depends on the vmap around them.
constinit const Operation kAxisSum{
    .word = {"axis_sum", "x", "axis:text", "The sum of x over the instances along a named axis."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      return {Tensor(common_dtype(call.operands, Takes::kNumbers), call[0].shape())};
    },
    .derivative = linear,
    .transpose = [](const Transposition& t) { return t.apply({t.cotangent}); },
    .batch = over_leading_axes,
    .is_distinct = true,
};

constinit const Operation kAxisIndex{
    .word = {"axis_index", "", "axis:text", "This instance's position along a named axis, as i64."},
    .form = Form::kHost,
    .infer = [](const Application&) -> Types { return {Tensor(abstract::int64, {})}; },
    .is_distinct = true,
};

constinit const Operation kRematBegin{
    .word = {"remat_begin", "", "",
             "Reverse mode computes again what lies from here to remat_end."},
    .form = Form::kHost,
    .infer = [](const Application&) { return Types(); },
    .is_distinct = true,
};

constinit const Operation kRematEnd{
    .word = {"remat_end", "", "", "See remat_begin."},
    .form = Form::kHost,
    .infer = [](const Application&) { return Types(); },
    .is_distinct = true,
};

void remat(Builder& builder, const std::function<void()>& function) {
  builder.apply_all(kRematBegin, {});
  function();
  builder.apply_all(kRematEnd, {});
}

Value stop_gradient(Value x) {
  return is_floating(x.dtype()) && !x.constant() ? x.builder->apply(kStopGradient, {x}) : x;
}

Values custom_derivative(Builder& builder, const Builder::Body& function, const Values& arguments,
                         Mode mode, const DerivativeRule& rule) {
  const bool reverse = mode == Mode::kReverse;
  Node node{&kCustomDerivative, {}, {{"reverse", Dim(reverse)}}};
  Types inputs, outputs;
  for (const Value& argument : arguments) {
    inputs.push_back(argument.tensor().without_elements());
    node.operands.push_back(argument.id);
  }
  node.regions.push_back(builder.region(inputs, function));
  for (const ValueId id : node.regions[0].results) {
    const Tensor result = Value{&builder, id}.tensor().without_elements();
    if (visible_type(builder, result) != Type(result)) {
      fail("a function with a custom derivative cannot return {}, whose shape depends on data",
           result.str());
    }
    outputs.push_back(result);
  }
  Types parameters = inputs;
  for (const Types* more : {&outputs, reverse ? &outputs : &inputs}) {
    parameters.insert(parameters.end(), more->begin(), more->end());
  }
  node.regions.push_back(builder.region(parameters, [&](const Values& all) {
    const auto results = all.begin() + inputs.size(), given = results + outputs.size();
    const Values derived = rule({all.begin(), results}, {results, given}, {given, all.end()});
    require_like(derived, reverse ? inputs : outputs, reverse ? "argument" : "result");
    return derived;
  }));
  if (!written_refs(node).empty()) {
    fail(
        "a function with a custom derivative cannot write a ref from outside\n  return the value, "
        "and write it there");
  }
  return builder.emit(std::move(node), outputs);
}

Value axis_sum(Value x, std::string axis) {
  return x.builder->apply(kAxisSum, {x}, {{"axis", std::move(axis)}});
}

Value axis_index(Builder& builder, std::string axis) {
  return builder.apply(kAxisIndex, {}, {{"axis", std::move(axis)}});
}

Value axis_size(Builder& builder, std::string axis) {
  return axis_sum(size(builder, 1), std::move(axis));
}

}  // namespace tenon::compiler
