// Derivatives and batching, as functions on functions. compiler/transforms does the work on flat
// lists of tensors; this file takes tuples apart for it and puts them together again.
#include <algorithm>

#include "compiler/infer/builtins.h"
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/infer/patterns.h"
#include "compiler/ops/ops.h"
#include "compiler/transforms/transforms.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

// Every literal as a tensor. One that is differentiated is a float even if it is written as 3.
Term as_leaves(Builder& builder, const Term& term, DType literals = abstract::boolean) {
  return map_terms(term, [&](const Term& each) {
    return term_of(is_number(each.known) ? to_tensor_like(builder, each, literals)
                                         : each.leaves[0]);
  });
}

// One value stands alone, and any other number makes a tuple.
Term group_of(const Terms& items) { return items.size() == 1 ? items[0] : tuple_term(items); }

// A tangent or a cotangent for each leaf of `like`. `none` is zero.
void match_leaves(Builder& builder, const Term& like, const Term& given, Values& leaves) {
  if (given.is<abstract::None>()) {
    leaves.resize(leaves.size() + like.leaves.size());
  } else if (is_leaf(like.known)) {
    const abstract::Tensor type = abstract::tensor_of(like.known);
    const Value value = to_tensor_like(builder, given, type.dtype());
    leaves.push_back(is_literal(given.known) ? broadcast(value, type.shape()) : value);
  } else {
    const Terms parts = parts_of(like);
    const Terms items = unpack(given, parts.size(), "a value like " + describe(like.known));
    for (size_t i = 0; i < parts.size(); ++i) match_leaves(builder, parts[i], items[i], leaves);
  }
}

Values leaves_like(Builder& builder, const Term& like, const Term& given) {
  Values leaves;
  match_leaves(builder, like, given, leaves);
  return leaves;
}

// A function of terms as one of leaves. Once it has run, `result` is the pattern of what it gave.
class Flattened {
 public:
  Flattened(Interpreter& interpreter, Term inputs, std::function<Term(const Terms&)> function)
      : interpreter_(interpreter), inputs_(std::move(inputs)), function_(std::move(function)) {}

  Flattened(Interpreter& interpreter, const Term& inputs, const Term& function)
      : Flattened(interpreter, inputs, [&interpreter, function](const Terms& arguments) {
          return interpreter.call(function, arguments);
        }) {}

  Builder::Body body() {
    return [this](const Values& parameters) {
      Term given;
      interpreter_.in_region([&] {
        given = function_(parts_of(instantiate(inputs_.known, parameters)));
        given = as_leaves(interpreter_.builder(), given);
      });
      result_ = given.known;
      for (size_t i = 0; i < parameters.size(); ++i) {
        if (interpreter_.has_written(parameters[i])) interpreter_.note_write(inputs_.leaves[i]);
      }
      return given.leaves;
    };
  }

  const Values& inputs() const { return inputs_.leaves; }
  Term like_inputs(const Values& leaves) const { return instantiate(inputs_.known, leaves); }
  Term like_result(const Values& leaves) const { return instantiate(result_, leaves); }

 private:
  Interpreter& interpreter_;
  Term inputs_;
  std::function<Term(const Terms&)> function_;
  Type result_;
};

// The options are argnums and has_aux.
std::pair<Term, Term> value_and_gradient(Interpreter& interpreter, const Terms& parts,
                                         Terms arguments) {
  const Integers chosen = parts[1].is<abstract::None>() ? Integers{0} : to_integers(parts[1]);
  const bool has_aux = !parts[2].is<abstract::None>() && to_integer(parts[2]);
  Terms primals;
  for (const int64_t position : chosen) {
    if (position < 0 || position >= std::ssize(arguments) ||
        std::ranges::count(chosen, position) > 1) {
      fail("argnums must name each argument at most once, from 0 to {}", std::ssize(arguments) - 1);
    }
    primals.push_back(arguments[position]);
  }
  Builder& builder = interpreter.builder();
  Flattened flat(interpreter, as_leaves(builder, tuple_term(primals), abstract::float32),
                 [&](const Terms& given) {
                   for (size_t i = 0; i < chosen.size(); ++i) arguments[chosen[i]] = given[i];
                   const Term result = interpreter.call(parts[0], arguments);
                   const Term loss = has_aux ? unpack(result, 2, "(value, aux)")[0] : result;
                   if (!is_number(loss.known)) fail_expected("a scalar to differentiate", loss);
                   return result;
                 });
  const ValueAndGrad both = value_and_grad(builder, flat.body(), flat.inputs());
  const Term gradients = flat.like_inputs(both.gradients);
  const bool is_single = parts[1].is<abstract::None>() || parts[1].is<abstract::Scalar>();
  return {flat.like_result(both.results), is_single ? parts_of(gradients)[0] : gradients};
}

void collect_axes(const Term& axes, const Term& argument,
                  std::vector<std::optional<int64_t>>& all) {
  if (!axes.is<abstract::Tuple>()) {
    const auto axis = axes.is<abstract::None>() ? std::nullopt : std::optional(to_integer(axes));
    all.insert(all.end(), argument.leaves.size(), axis);
    return;
  }
  const Terms each = parts_of(axes);
  const Terms items =
      unpack(argument, each.size(), fmt::format("{} values, as in in_axes", each.size()));
  for (size_t i = 0; i < each.size(); ++i) collect_axes(each[i], items[i], all);
}

// The options are in_axes, axis_name and axis_size. An argument that is not mapped stays as it is.
Term mapped(Interpreter& interpreter, const Terms& parts, Terms arguments) {
  Builder& builder = interpreter.builder();
  const Terms in_axes = parts[1].is<abstract::Tuple>()
                            ? unpack(parts[1], arguments.size(), "one of in_axes for each argument")
                            : Terms(arguments.size(), parts[1]);
  Terms batched(arguments.size());
  std::vector<std::optional<int64_t>> axes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (in_axes[i].is<abstract::None>()) continue;
    batched[i] = as_leaves(builder, arguments[i]);
    collect_axes(in_axes[i], batched[i], axes);
  }
  Flattened flat(interpreter, tuple_term(batched), [&](const Terms& given) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (!in_axes[i].is<abstract::None>()) arguments[i] = given[i];
    }
    return interpreter.call(parts[0], arguments);
  });
  BatchAxis batch;
  if (!parts[2].is<abstract::None>()) batch.name = to_text(parts[2]);
  if (!parts[3].is<abstract::None>()) batch.size = to_size(parts[3]);
  return flat.like_result(vmap(builder, flat.body(), flat.inputs(), axes, batch));
}

// The option is the rule.
Term with_rule(Interpreter& interpreter, const Terms& parts, const Terms& arguments, Mode mode) {
  Builder& builder = interpreter.builder();
  Flattened flat(interpreter, as_leaves(builder, tuple_term(arguments)), parts[0]);
  const auto rule = [&](const Values& inputs, const Values& results, const Values& given) {
    const auto as_arguments = [&](const Values& leaves) {
      return group_of(parts_of(flat.like_inputs(leaves)));
    };
    const bool reverse = mode == Mode::kReverse;
    const Term like = reverse ? as_arguments(inputs) : flat.like_result(results);
    Values derived;
    interpreter.in_region([&] {
      const Terms all{as_arguments(inputs), flat.like_result(results),
                      reverse ? flat.like_result(given) : as_arguments(given)};
      derived = leaves_like(builder, like, interpreter.call(parts[1], all));
    });
    for (size_t i = 0; i < derived.size(); ++i) {
      if (!derived[i])
        derived[i] = full(builder, like.leaves[i].shape(), 0, like.leaves[i].dtype());
    }
    return derived;
  };
  return flat.like_result(custom_derivative(builder, flat.body(), flat.inputs(), mode, rule));
}

Term pushed_forward(const Invocation& call) {
  const Term primals = call[1].is<abstract::Tuple>() ? call[1] : tuple_term({call[1]});
  const Term tangents = call[1].is<abstract::Tuple>() ? call[2] : tuple_term({call[2]});
  Flattened flat(call.interpreter, as_leaves(call.builder, primals, abstract::float32), call[0]);
  const Jvp both = jvp(call.builder, flat.body(), flat.inputs(),
                       leaves_like(call.builder, flat.like_inputs(flat.inputs()), tangents));
  return tuple_term({flat.like_result(both.results), flat.like_result(both.tangents)});
}

Term pulled_back(const Invocation& call) {
  const Term primals = as_leaves(call.builder, call[1], abstract::float32);
  Flattened flat(call.interpreter, primals, call[0]);
  const Vjp both = vjp(call.builder, flat.body(), flat.inputs());
  const Term result = flat.like_result(both.results);
  const auto pullback = [=, &builder = call.builder](const Terms& arguments) {
    const Arguments given("pullback", parameters_in("cotangent"), arguments);
    return instantiate(primals.known, both.pullback(leaves_like(builder, result, given[0])));
  };
  return tuple_term({result, call.interpreter.make_native("pullback", pullback)});
}

// The function, with its options, until it is called.
Term transformed(std::string name, const Invocation& call, size_t count) {
  if (!is_callable(call[0].known)) fail_expected("a function", call[0]);
  Terms parts;
  for (size_t i = 0; i < count; ++i) parts.push_back(call.find(i) ? call[i] : Term());
  if (name == "vmap" && !call.find(1)) parts[1] = integer_term(0);
  return with_parts(
      abstract::Function{abstract::Transformed{std::move(name), {}, Types(count - 1)}}, parts);
}

constexpr Builtin kTransformBuiltins[] = {
    {"grad", "function argnums? has_aux?",
     [](const Invocation& call) { return transformed("grad", call, 3); }},
    {"value_and_grad", "function argnums? has_aux?",
     [](const Invocation& call) { return transformed("value_and_grad", call, 3); }},
    {"vmap", "function in_axes? axis_name? axis_size?",
     [](const Invocation& call) { return transformed("vmap", call, 4); }},
    {"custom_jvp", "function rule",
     [](const Invocation& call) { return transformed("custom_jvp", call, 2); }},
    {"custom_vjp", "function rule",
     [](const Invocation& call) { return transformed("custom_vjp", call, 2); }},
    {"jvp", "function primals tangents", pushed_forward},
    {"vjp", "function primals*", pulled_back},
    {"axis_size", "axis",
     [](const Invocation& call) {
       call.interpreter.note_outside_effect();
       return term_of(axis_size(call.builder, to_text(call[0])));
     }},
};

}  // namespace

std::span<const Builtin> transform_builtins() { return kTransformBuiltins; }

Term call_transformed(Interpreter& interpreter, const std::string& transform, const Terms& parts,
                      const Terms& arguments) {
  if (transform == "vmap") return mapped(interpreter, parts, arguments);
  if (transform.starts_with("custom")) {
    return with_rule(interpreter, parts, arguments,
                     transform == "custom_vjp" ? Mode::kReverse : Mode::kForward);
  }
  const auto [value, gradient] = value_and_gradient(interpreter, parts, arguments);
  if (transform == "value_and_grad") return tuple_term({value, gradient});
  return value.is<abstract::Tuple>() ? tuple_term({gradient, parts_of(value)[1]}) : gradient;
}

}  // namespace tenon::compiler
