// Finding a builtin by its name, and calling the operations of the IR and of plugins.
#include "compiler/infer/builtins.h"

#include <algorithm>

#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/ir/signature.h"
#include "compiler/numpy/axes.h"
#include "compiler/numpy/reductions.h"
#include "compiler/numpy/ufuncs.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/rules.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

// The operations whose axis is the first by default, and not the last.
constexpr std::string_view kOnFirstAxis = "concat gather scatter list_concat ref_append";

const Builtin* find_builtin(std::string_view name) {
  for (const std::span<const Builtin> table :
       {tensor_builtins(), function_builtins(), transform_builtins()}) {
    const auto found = std::ranges::find(table, name, &Builtin::name);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

// `store` changes a tensor in place, so only the runtime may use it.
const Operation* find_callable_operation(std::string_view name) {
  const Operation* op = find_operation(name);
  return op && op->infer && op != &kStore ? op : nullptr;
}

bool is_one_of(std::string_view word, std::string_view words) {
  const std::vector<std::string_view> all = split_words(words);
  return std::ranges::find(all, word) != all.end();
}

Values promoted_operands(Builder& builder, const Operation& op, std::span<const Term> operands) {
  if (&op == &kSelect) {
    const Value condition = to_tensor(builder, operands[0], abstract::boolean);
    Values values =
        to_tensors(builder, operands.subspan(1), promoted_type(operands.subspan(1)).dtype);
    values.insert(values.begin(), condition);
    return values;
  }
  const numpy::Ufunc* ufunc = numpy::ufunc_extending(op);
  abstract::Promoted type = promoted_type(operands, ufunc ? ufunc->domain : numpy::Domain::kAny);
  if (type.is_weak && is_one_of(op.name(), "sqrt exp expm1 log log1p sin cos tanh erf atan2")) {
    type.dtype = abstract::float32;
  }
  return to_tensors(builder, operands, type.dtype);
}

// A literal takes the dtype of the first tensor, unless it is one of the `positions` at the end.
Values plain_operands(Builder& builder, const Terms& operands, size_t positions = 0) {
  const auto data_end = operands.end() - positions;
  const auto typed = std::find_if(operands.begin(), data_end, [](const Term& each) {
    return each.is<abstract::Ref>() || (each.is<Tensor>() && !is_weak(each.known));
  });
  Values values;
  for (auto each = operands.begin(); each != operands.end(); ++each) {
    const bool yields = typed != data_end && each < data_end && is_number(each->known);
    values.push_back(yields ? to_tensor_like(builder, *each, dtype_of(typed->known))
                            : to_leaf(builder, *each));
  }
  return values;
}

// What the operation takes as it is stays so. What only NumPy takes is converted as NumPy does.
Values operands_for(Builder& builder, const Operation& op, const Terms& terms, size_t positions) {
  if (op.form == Form::kElementwise) return promoted_operands(builder, op, terms);
  Values values = plain_operands(builder, terms, positions);
  const auto differs = [&](Value x) { return x.dtype() != values[0].dtype(); };
  if ((&op == &kMatmul || &op == &kConcat) && std::ranges::any_of(values, differs)) {
    return promoted_operands(builder, op, terms);
  }
  if (&op == &kSoftmax || &op == &kLogSoftmax) values[0] = numpy::as_real(values[0]);
  if ((&op == &kCumsum || &op == &kCumprod) && values[0].dtype() == abstract::boolean) {
    values[0] = numpy::as_summand(values[0]);
  }
  return values;
}

std::optional<Term> default_attribute(const Operation& op, std::string_view name,
                                      const Values& operands) {
  const auto every_axis = [&] { return as_dims(range(operands[0].rank())); };
  if (name == "axis") return integer_term(is_one_of(op.name(), kOnFirstAxis) ? 0 : -1);
  if (name == "axes") return sizes_term(every_axis());
  if (name == "epsilon") return real_term(1e-5);
  if (name == "growing" || &op == &kRefGet) return sizes_term({});
  if (is_one_of(name, "descending causal stack")) return integer_term(0);
  if (name == "largest") return integer_term(1);
  if (&op == &kScatter) return Term{abstract::Text{"replace"}};
  if (&op != &kTranspose) return std::nullopt;
  const Shape axes = every_axis();
  return sizes_term({axes.rbegin(), axes.rend()});
}

// As in NumPy, an axis may count from the end, and one size of a reshape may be -1.
void resolve_negatives(const Operation& op, const Values& operands, Attribute& attribute) {
  if (operands.empty() || std::holds_alternative<std::string>(attribute.value)) return;
  Shape* const many = std::get_if<Shape>(&attribute.value);
  if (&op == &kReshape) *many = numpy::with_rest_filled(operands[0], *many);
  if (!is_one_of(attribute.name, "axis axes permutation")) return;
  const Type& first = operands[0].type();
  if (first.is<abstract::List>()) return;
  for (Dim& axis : many ? std::span(*many) : std::span(&std::get<Dim>(attribute.value), 1)) {
    if (axis.constant().value_or(0) < 0) {
      axis = normalise_axis(*axis.constant(), shape_of(first).size());
    }
  }
  if (attribute.name == "axes") std::ranges::sort(*many, {}, &Dim::constant);
}

Attribute declared_attribute(std::string name, std::string_view kind, const Term& term) {
  if (kind == "real") return {std::move(name), to_real(term)};
  if (kind == "text") return {std::move(name), to_text(term)};
  if (kind.ends_with('s')) return {std::move(name), to_sizes(term)};
  return {std::move(name), to_size(term)};
}

// A plugin does not declare its attributes, so each has the kind that it is written in.
Attribute custom_attribute(Builder& builder, const std::string& name, const Term& term) {
  if (!is_number(term.known)) return {name, to_text(term)};
  const Tensor type = number_type(term.known);
  const bool is_empty_list = is_literal(term.known) && element_count(type.shape()) == 0;
  const bool reals = is_floating(type.dtype()) && !is_empty_list;
  if (type.rank() == 0) return declared_attribute(name, reals ? "real" : "size", term);
  if (!reals) return {name, to_sizes(term)};
  const auto values = known_reals(to_tensor(builder, term, abstract::float64));
  if (!values) fail("the attribute {} must be known before the program runs", name);
  return {name, *values};
}

Term apply_operation(Interpreter& interpreter, const Operation& op, const Values& operands,
                     const Attributes& attributes) {
  const Values results = interpreter.builder().apply_all(op, operands, attributes);
  if (op.custom || op.is_distinct) interpreter.note_outside_effect();
  if (op.effects) {
    Node node{&op, {}, attributes};
    for (const Value& operand : operands) node.operands.push_back(operand.id);
    for (const effects::Effect& effect : op.effects(op, node)) {
      if (!effect.is(effects::kRead)) interpreter.note_write(operands[effect.input()]);
    }
  }
  if (results.size() == 1) return term_of(results[0]);
  Terms items;
  for (const Value& result : results) items.push_back(term_of(result));
  return items.empty() ? Term() : tuple_term(items);
}

Term call_custom(Interpreter& interpreter, const Operation& op, const Terms& arguments) {
  Terms operands;
  Attributes attributes;
  for (const Term& argument : arguments) {
    if (const auto* keyword = argument.known.get_if<abstract::Keyword>()) {
      if (attributes.has(keyword->name)) fail("{} is given {} twice", op.name(), keyword->name);
      attributes.push_back(
          custom_attribute(interpreter.builder(), keyword->name, parts_of(argument)[0]));
    } else {
      operands.push_back(argument);
    }
  }
  return apply_operation(interpreter, op, plain_operands(interpreter.builder(), operands),
                         attributes);
}

}  // namespace

Term call_operation(Interpreter& interpreter, const Operation& op, const Terms& arguments) {
  std::vector<Parameter> parameters = parameters_in(op.word.operands);
  const size_t operand_count = parameters.size();
  for (const Parameter& each : parameters_in(op.word.attributes)) {
    parameters.push_back({each.name, true});
  }
  const Arguments given(op.name(), parameters, arguments);

  Terms terms;
  size_t positions = 0;
  for (size_t i = 0; i < operand_count; ++i) {
    if (parameters[i].is_optional && !given.given(i)) continue;
    Terms each = parameters[i].repeats ? parts_of(given[i]) : Terms{given[i]};
    const bool is_grouped =
        each.size() == 1 && parameters[i].repeats &&
        (each[0].is<abstract::Tuple>() || (i == 0 && is_literal(each[0].known)));
    if (is_grouped) each = parts_of(each[0]);
    if (is_one_of(parameters[i].name, "indices position")) positions += each.size();
    terms.insert(terms.end(), each.begin(), each.end());
  }
  Builder& builder = interpreter.builder();
  const Values operands = operands_for(builder, op, terms, positions);
  if (const numpy::Ufunc* ufunc = numpy::ufunc_extending(op)) return term_of((*ufunc)(operands));

  Attributes attributes;
  size_t position = operand_count;
  for (const std::string_view entry : split_words(op.word.attributes)) {
    const std::string name(parameters[position].name);
    const Term* written = given.given(position++);
    std::optional<Term> term = written ? *written : default_attribute(op, name, operands);
    if (!term) fail("{} needs the attribute {}", op.name(), name);
    attributes.push_back(declared_attribute(name, entry.substr(name.size() + 1), *term));
    resolve_negatives(op, operands, attributes.back());
  }
  return apply_operation(interpreter, op, operands, attributes);
}

Term call_builtin(Interpreter& interpreter, const std::string& name, const Terms& arguments) {
  if (const Builtin* builtin = find_builtin(name)) {
    return builtin->apply({{name, parameters_in(builtin->parameters), arguments},
                           interpreter,
                           interpreter.builder()});
  }
  if (const Operation* op = find_callable_operation(name)) {
    return call_operation(interpreter, *op, arguments);
  }
  if (name == kChoice) {
    const Terms rest(arguments.begin() + 3, arguments.end());
    return interpreter.branch(
        arguments[0], [&] { return interpreter.call(arguments[1], rest); },
        [&] { return interpreter.call(arguments[2], rest); });
  }
  return call_custom(interpreter, *interpreter.builder().environment().find_custom(name),
                     arguments);
}

bool is_builtin(std::string_view name) {
  return find_builtin(name) || find_callable_operation(name) || abstract::parse_dtype(name);
}

}  // namespace tenon::compiler
