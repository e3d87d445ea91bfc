#include "compiler/ops/control.h"

#include <algorithm>

#include "compiler/ops/rules.h"
#include "compiler/ops/types.h"

namespace tenon::compiler {
namespace {

ValueIds ids_of(const Values& values) {
  ValueIds ids;
  for (const Value& value : values) ids.push_back(value.id);
  return ids;
}

void require_predicate(const Type& type, std::string_view op) {
  const Tensor* tensor = type.get_if<Tensor>();
  if (tensor && tensor->dtype() == abstract::boolean && tensor->rank() == 0) return;
  fail("{}: the predicate must be a bool scalar, not {}", op, type.str());
}

Type result_type(const Builder& builder, const Block& block, size_t i) {
  return visible_type(builder, builder.info(block.results[i]).type);
}

// Builds a loop's body until the carried types stop widening. Each size can only become unknown,
// so this ends. The body's results have the carried values from `offset` on.
Block settle(Builder& builder, Types& carried, const Types& others, size_t offset,
             const Builder::Body& body) {
  while (true) {
    Types parameters = carried;
    parameters.insert(parameters.end(), others.begin(), others.end());
    Block block = builder.region(parameters, body);
    if (block.results.size() < offset + carried.size()) {
      fail("a loop's body must return at least {} values, not {}", offset + carried.size(),
           block.results.size());
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      carried[i] = merge_types(carried[i], result_type(builder, block, offset + i),
                               fmt::format("the loop's carried value {}", i));
    }
    if (std::equal(carried.begin(), carried.end(), parameters.begin())) return block;
  }
}

Types carried_types(const Builder& builder, const Values& initial) {
  Types types;
  for (const Value& value : initial) {
    const Type type = visible_type(builder, value.type());
    types.push_back(merge_types(type, type, "a loop's carried value"));
  }
  return types;
}

Types without_symbols(Types types) {
  for (Type& type : types) {
    type = map_sizes(type, [](const Dim& dim) { return dim.constant() ? dim : Dim::unknown(); });
  }
  return types;
}

// Requires that a value has a function's declared type, whose unknown sizes take any value.
void require_fits(Value value, const Type& declared, const std::string& function) {
  const std::string what =
      fmt::format("{} does not fit {} in {}", value.type().str(), declared.str(), function);
  if (declared.is<abstract::Ref>()) {
    if (without_symbols({value.type()})[0] != declared) fail("{}", what);
    return;
  }
  const Type merged =
      merge_types(without_symbols({value.type()})[0], declared, "a value of " + function);
  if (merged == declared) return;
  if (!declared.is<Tensor>()) fail("{}", what);
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim& size = declared.as<Tensor>().shape()[axis];
    if (size.constant()) value.builder->require(value.dim(axis), Relation::kEqual, size, what);
  }
}

effects::EffectSet call_effects(const Operation&, const Node& node) {
  effects::EffectSet all;
  for (const size_t input : node.attributes.integers("reads")) all.insert(effects::read(input));
  for (const size_t input : node.attributes.integers("writes")) all.insert(effects::write(input));
  return all;
}

}  // namespace

constinit const Operation kCond{
    .word = {"cond", "predicate", "",
             "The results of the first region if the predicate holds, else of the second."},
    .form = Form::kHost};

constinit const Operation kWhile{
    .word = {"while", "predicate initial*", "",
             "Repeats a region from carried values to a predicate and the next ones."},
    .form = Form::kHost};

constinit const Operation kScan{.word = {"scan", "operands*", "length:size carried:int reverse:int",
                                         "Repeats a region from carried values and slices to the "
                                         "next ones and slices, which it stacks."},
                                .form = Form::kHost};

constinit const Operation kCall{
    .word = {"call", "arguments*", "function:int reads:ints writes:ints",
             "Calls a recursive function."},
    .form = Form::kHost,
    .effects = call_effects};

Values cond(Value predicate, const std::function<Values()>& then,
            const std::function<Values()>& otherwise) {
  require_predicate(predicate.type(), "cond");
  if (const std::optional<double> known = known_scalar(predicate))
    return *known != 0 ? then() : otherwise();
  Builder& builder = *predicate.builder;
  Node node{&kCond, {predicate.id}};
  node.regions.push_back(builder.region({}, [&](const Values&) { return then(); }));
  node.regions.push_back(builder.region({}, [&](const Values&) { return otherwise(); }));
  const Block &first = node.regions[0], &second = node.regions[1];
  if (first.results.size() != second.results.size()) {
    fail("cond: one branch returns {} values, and the other {}", first.results.size(),
         second.results.size());
  }
  Types types;
  for (size_t i = 0; i < first.results.size(); ++i) {
    types.push_back(merge_types(result_type(builder, first, i), result_type(builder, second, i),
                                fmt::format("cond: result {}", i)));
  }
  return builder.emit(std::move(node), types);
}

Values while_loop(Value predicate, const Values& initial, const Builder::Body& body) {
  require_predicate(predicate.type(), "while");
  Builder& builder = *predicate.builder;
  Types carried = carried_types(builder, initial);
  Node node{&kWhile, ids_of(initial)};
  node.operands.insert(node.operands.begin(), predicate.id);
  const Block& block = node.regions.emplace_back(settle(builder, carried, {}, 1, body));
  if (block.results.size() != carried.size() + 1) {
    fail("while: the body carries {} values, but returns {}", carried.size(),
         block.results.size() - 1);
  }
  require_predicate(builder.info(block.results[0]).type, "while");
  return builder.emit(std::move(node), carried);
}

Values scan(Builder& builder, const Dim& length, const Values& initial, const Values& sequences,
            bool reverse, const Builder::Body& body) {
  builder.require(0, Relation::kLessEqual, length, "scan: the length is negative");
  Node node{&kScan,
            ids_of(initial),
            {{"length", length}, {"carried", Dim(std::ssize(initial))}, {"reverse", Dim(reverse)}}};
  Types slices;
  for (const Value& sequence : sequences) {
    builder.require(sequence.dim(0), Relation::kEqual, length,
                    "scan: a sequence has another length");
    slices.push_back(
        Tensor(sequence.dtype(), {sequence.shape().begin() + 1, sequence.shape().end()}));
    node.operands.push_back(sequence.id);
  }
  Types types = carried_types(builder, initial);
  const Block& block = node.regions.emplace_back(settle(builder, types, slices, 0, body));
  for (size_t i = initial.size(); i < block.results.size(); ++i) {
    const Tensor& slice = Value{&builder, block.results[i]}.tensor();
    Shape shape = slice.shape();
    if (!std::ranges::all_of(shape, [&](const Dim& dim) { return builder.in_scope(dim); })) {
      fail("scan: {} cannot be stacked, since its shape may change between iterations",
           slice.str());
    }
    shape.insert(shape.begin(), builder.bounded(length));
    types.push_back(Tensor(slice.dtype(), shape));
  }
  return builder.emit(std::move(node), types);
}

int declare_function(Builder& builder, std::string name, const Types& parameters,
                     const Types& results, std::vector<int> written) {
  builder.functions().push_back(
      {std::move(name), without_symbols(parameters), without_symbols(results), std::move(written)});
  return static_cast<int>(builder.functions().size() - 1);
}

void define_function(Builder& builder, int function, const Builder::Body& body) {
  const Function declared = builder.functions()[function];
  const auto checked = [&](const Values& parameters) {
    const Values results = body(parameters);
    if (results.size() != declared.results.size()) {
      fail("{} must return {} values, not {}", declared.name, declared.results.size(),
           results.size());
    }
    for (size_t i = 0; i < results.size(); ++i)
      require_fits(results[i], declared.results[i], declared.name);
    return results;
  };
  Block block = builder.region(declared.parameters, checked, /*isolated=*/true);
  builder.functions()[function].body = std::move(block);
}

Values call(Builder& builder, int function, const Values& arguments) {
  const Function& callee = builder.functions()[function];
  if (arguments.size() != callee.parameters.size()) {
    fail("{} takes {} arguments, but {} were given", callee.name, callee.parameters.size(),
         arguments.size());
  }
  Shape reads;
  std::vector<effects::Variable> variables;
  for (size_t i = 0; i < arguments.size(); ++i) {
    require_fits(arguments[i], callee.parameters[i], callee.name);
    if (arguments[i].type().is<abstract::Ref>()) reads.push_back(i);
    variables.push_back(effects::Variable(arguments[i].id));
  }
  Node node{&kCall,
            ids_of(arguments),
            {{"function", Dim(function)},
             {"reads", reads},
             {"writes", Shape(callee.written.begin(), callee.written.end())}}};
  try {
    check_no_aliasing(call_effects(kCall, node), variables);
  } catch (const effects::Error&) {
    fail("a ref is passed twice to {}, which writes it\n  pass it once, or pass a copy",
         callee.name);
  }
  return builder.emit(std::move(node), callee.results);
}

}  // namespace tenon::compiler
