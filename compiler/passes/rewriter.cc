#include "compiler/passes/rewriter.h"

#include <algorithm>

#include "compiler/ops/control.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/table.h"
#include "compiler/ops/types.h"

namespace tenon::compiler {
namespace {

const abstract::Tensor* tensor_in(const Type& type) {
  const auto* ref = type.get_if<abstract::Ref>();
  return (ref ? ref->contents : type).get_if<abstract::Tensor>();
}

}  // namespace

Rewriter::Rewriter(Builder& builder, const Program& source, Rule rule)
    : builder_(builder), source_(&source), rule_(std::move(rule)) {}

Rewriter::Rewriter(Builder& builder, Rule rule) : builder_(builder), rule_(std::move(rule)) {}

Rewriter Rewriter::fork(const ValueIds& ids, Rule rule) {
  Rewriter other(builder_, std::move(rule));
  other.source_ = source_;
  other.symbols_ = symbols_;
  for (const ValueId id : ids) other.values_[id] = value(id);
  return other;
}

const ValueInfo& Rewriter::info(ValueId id) const {
  return source_ ? source_->values[id] : builder_.info(id);
}

Value Rewriter::value(ValueId id) {
  if (const auto found = values_.find(id); found != values_.end()) return found->second;
  if (!source_) return {&builder_, id};
  const ValueInfo& old = info(id);
  return old.constant ? values_[id] = builder_.constant(*old.constant, old.name) : Value();
}

Values Rewriter::values(const ValueIds& ids) {
  Values mapped;
  for (const ValueId id : ids) mapped.push_back(value(id));
  return mapped;
}

Dim Rewriter::dim(const Dim& dim) const { return dim.constant() ? dim : dim.substitute(symbols_); }

Type Rewriter::type(const Type& type) const {
  return map_sizes(type, [&](const Dim& size) { return dim(size); });
}

Attributes Rewriter::attributes(const Node& node) const {
  Attributes mapped = node.attributes;
  Attributes::for_each_dim(mapped, [&](Dim& each) { each = dim(each); });
  return mapped;
}

void Rewriter::map(ValueId id, Value value, const std::vector<std::string>& binds) {
  values_[id] = value;
  if (!value) return;
  builder_.set_name(value, info(id).name);
  const abstract::Tensor *before = tensor_in(info(id).type), *after = tensor_in(value.type());
  if (binds.empty() || !before || !after) return;
  const auto match = [&](const Shape& old_dims, const Shape& new_dims) {
    for (size_t i = 0; i < old_dims.size(); ++i) {
      const std::optional<std::string> name = old_dims[i].as_symbol();
      if (name && std::ranges::count(binds, *name))
        symbols_[*name] = new_dims.at(i + new_dims.size() - old_dims.size());
    }
  };
  match(before->shape(), after->shape());
  if (before->elements() && after->elements()) match(*before->elements(), *after->elements());
}

Values Rewriter::copy_inputs() {
  Values inputs;
  for (size_t i = 0; i < source_->inputs.size(); ++i) {
    inputs.push_back(
        builder_.input(source_->inputs[i], source_->type(source_->main.parameters[i])));
  }
  return inputs;
}

Values Rewriter::replay(const Block& block, const Values& arguments) {
  for (size_t i = 0; i < block.parameters.size(); ++i)
    map(block.parameters[i], arguments.at(i), block.binds);
  return replay(block);
}

Values Rewriter::replay(const Block& block) {
  const std::string outer_label = builder_.set_label({});
  for (const Node& node : block.nodes) {
    builder_.set_label(node.label);
    std::optional<Values> results = rule_ ? rule_(*this, node) : std::nullopt;
    if (!results) results = copy(node);
    for (size_t i = 0; i < node.results.size(); ++i)
      map(node.results[i], results->at(i), node.binds);
  }
  builder_.set_label(outer_label);
  return values(block.results);
}

Values Rewriter::copy(const Node& node) {
  const Values operands = values(node.operands);
  const auto body = [&](const Values& parameters) { return replay(node.regions[0], parameters); };
  if (node.is(kCond)) {
    return cond(
        operands[0], [&] { return replay(node.regions[0]); },
        [&] { return replay(node.regions[1]); });
  }
  if (node.is(kWhile)) return while_loop(operands[0], {operands.begin() + 1, operands.end()}, body);
  if (node.is(kScan)) {
    const auto sequences = operands.begin() + node.attributes.integer("carried");
    return scan(builder_, dim(node.attributes.dim("length")), {operands.begin(), sequences},
                {sequences, operands.end()}, node.attributes.integer("reverse"), body);
  }
  if (node.is(kCustomDerivative)) {
    const auto rule = [&](Values all, const Values& results, const Values& given) {
      for (const Values* more : {&results, &given})
        all.insert(all.end(), more->begin(), more->end());
      return replay(node.regions[1], all);
    };
    return custom_derivative(builder_, body, operands, Mode(node.attributes.integer("reverse")),
                             rule);
  }
  if (node.is(kCall))
    return call(builder_, function(node.attributes.integer("function")), operands);
  return builder_.apply_all(*node.op, operands, attributes(node));
}

Values Rewriter::decompose(const Node& node) {
  return node.op->decompose({builder_, *node.op, values(node.operands), attributes(node)});
}

int Rewriter::function(int index) {
  if (!source_) return index;
  if (const auto found = functions_.find(index); found != functions_.end()) return found->second;
  const Function& old = source_->functions[index];
  const int copied = declare_function(builder_, old.name, old.parameters, old.results, old.written);
  functions_[index] = copied;
  define_function(builder_, copied,
                  [&](const Values& parameters) { return replay(old.body, parameters); });
  return copied;
}

Program rewrite(const Program& program, const Environment& environment, Rewriter::Rule rule) {
  Builder builder(environment);
  Rewriter rewriter(builder, program, std::move(rule));
  return builder.finish(program.outputs, rewriter.replay(program.main, rewriter.copy_inputs()));
}

Values inline_program(Builder& builder, const Program& program, const Values& arguments) {
  const Block& main = program.main;
  if (arguments.size() != main.parameters.size()) {
    fail("the program takes {} inputs, but {} were given", main.parameters.size(),
         arguments.size());
  }
  const auto misfit = [&](size_t i) {
    return fmt::format("input \"{}\" must be {}, not {}", program.inputs[i].name,
                       program.type(main.parameters[i]).str(), arguments[i].type().str());
  };
  const auto sizeless = [](const Type& type) {
    return map_sizes(type, [](const Dim&) { return Dim(0); });
  };
  Rewriter rewriter(builder, program);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (sizeless(program.type(main.parameters[i])) != sizeless(arguments[i].type()))
      fail("{}", misfit(i));
    rewriter.map(main.parameters[i], arguments[i], main.binds);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const abstract::Tensor* wanted = tensor_in(program.type(main.parameters[i]));
    for (size_t axis = 0; wanted && axis < wanted->rank(); ++axis) {
      const Dim &size = wanted->shape()[axis],
                &given = tensor_in(arguments[i].type())->shape()[axis];
      if (size.is_unknown() != given.is_unknown()) fail("{}", misfit(i));
      if (!size.is_unknown())
        builder.require(given, Relation::kEqual, rewriter.dim(size), misfit(i));
    }
  }
  return rewriter.replay(main);
}

}  // namespace tenon::compiler
