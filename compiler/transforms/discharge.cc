#include "compiler/transforms/discharge.h"

#include <algorithm>

#include "compiler/ir/captures.h"
#include "compiler/ops/control.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/transform_rules.h"
#include "compiler/transforms/loops.h"
#include "compiler/transforms/transforms.h"

namespace tenon::compiler {
namespace {

Type held_type(const Type& type) {
  const auto* ref = type.get_if<abstract::Ref>();
  return ref ? ref->contents : type;
}

// What ref_set or ref_add leaves, where the first operand is what the ref held.
Value after_partial_write(const Values& operands, const Attributes& attributes, bool adds) {
  const Value x = operands[0], value = operands[1];
  const Shape &starts = attributes.dims("starts"), &steps = attributes.dims("steps");
  const Integers permutation = attributes.integers("permutation");
  Value window = transpose(slice(x, starts, steps, attributes.dims("shape")), permutation);
  if (operands.size() > 2) {
    window = scatter(window, value, {operands.begin() + 2, operands.end()},
                     attributes.integer("axis"), adds ? "add" : "replace");
  } else {
    window = broadcast(adds ? window + value : value, window.shape());
  }
  return with_window(x, transpose(window, inverse(permutation)), starts, steps);
}

// A rule under which a ref stands for the tensor that it holds at that point.
class Discharger {
 public:
  // A copy, since the builder's own list grows.
  explicit Discharger(std::vector<Function> functions) : functions_(std::move(functions)) {}

  std::optional<Values> operator()(Rewriter& rewriter, const Node& node) {
    if (node.is(kCond)) return branch(rewriter, node);
    if (is_loop(node)) return repeat(rewriter, Loop(node));
    if (node.is(kCall)) return call_pure(rewriter, node);
    if (!node.op->effects && !node.is(kRefNew)) return std::nullopt;
    if (node.op->custom && !effects_of(node).mutates()) return std::nullopt;

    const Values operands = rewriter.values(node.operands);
    const Attributes attributes = rewriter.attributes(node);
    if (node.is(kRefNew) || node.is(kRefFreeze)) return operands;
    if (node.is(kRefGet)) {
      const Shape& shape = attributes.dims("shape");
      return shape.empty() ? operands
                           : Values{with_shape(operands[0], shape, "the ref holds another shape")};
    }
    if (node.is(kRefAssign)) {
      write(rewriter, node.operands[0], operands[1]);
    } else if (node.is(kRefAppend)) {
      write(rewriter, node.operands[0], concat(operands, attributes.integer("axis")));
    } else if (node.is(kRefSet) || node.is(kRefAdd)) {
      write(rewriter, node.operands[0],
            after_partial_write(operands, attributes, node.is(kRefAdd)));
    } else {
      fail(
          "{} works on a ref in a way that only its own code knows, so it cannot be transformed\n  "
          "call it outside the transformed function",
          node.op->name());
    }
    return Values();
  }

 private:
  static void write(Rewriter& rewriter, ValueId ref, Value value) {
    const Type held = held_type(rewriter.type(rewriter.info(ref).type));
    rewriter.map(ref, with_shape(value, held.as<Tensor>().shape()));
  }

  // Lets the refs hold the last of the values, and returns those before.
  static Values write_last(Rewriter& rewriter, const ValueIds& refs, Values values) {
    const size_t own = values.size() - refs.size();
    for (size_t i = 0; i < refs.size(); ++i) write(rewriter, refs[i], values[own + i]);
    values.resize(own);
    return values;
  }

  static Values branch(Rewriter& rewriter, const Node& node) {
    const ValueIds refs = written_refs(node);
    const Values before = rewriter.values(refs);
    const auto side = [&](int i) {
      write_last(rewriter, refs, before);
      const Values results = rewriter.replay(node.regions[i]);
      return joined(results, rewriter.values(refs));
    };
    const Value predicate = rewriter.value(node.operands[0]);
    return write_last(rewriter, refs,
                      cond(
                          predicate, [&] { return side(0); }, [&] { return side(1); }));
  }

  static Values repeat(Rewriter& rewriter, const Loop& loop) {
    const ValueIds refs = written_refs(loop.node);
    LoopValues operands = values_of(rewriter, loop.operands);
    operands.carried = joined(operands.carried, rewriter.values(refs));
    const LoopValues results = rebuild(rewriter, loop, operands, [&](const LoopValues& parameters) {
      write_last(rewriter, refs, parameters.carried);
      LoopValues yields = replay_body(rewriter, loop, parameters);
      yields.carried = joined(yields.carried, rewriter.values(refs));
      return yields;
    });
    write_last(rewriter, refs, results.carried);
    return own_results(loop, results);
  }

  Values call_pure(Rewriter& rewriter, const Node& node) {
    const int index = node.attributes.integer("function");
    ValueIds refs;
    for (const int position : functions_[index].written) refs.push_back(node.operands[position]);
    const Values arguments = rewriter.values(node.operands);
    return write_last(rewriter, refs,
                      call(rewriter.builder(), pure_function(rewriter, index), arguments));
  }

  int pure_function(Rewriter& rewriter, int index) {
    if (const auto found = pure_.find(index); found != pure_.end()) return found->second;
    const Function& old = functions_[index];
    if (old.body.parameters.size() != old.parameters.size() ||
        old.body.results.size() != old.results.size()) {
      fail("{} cannot be transformed from inside itself", old.name);
    }
    Types parameters, results = old.results;
    for (const Type& type : old.parameters) parameters.push_back(held_type(type));
    ValueIds refs;
    for (const int position : old.written) {
      results.push_back(parameters[position]);
      refs.push_back(old.body.parameters[position]);
    }
    const int pure = pure_[index] =
        declare_function(rewriter.builder(), old.name, parameters, results, {});
    define_function(rewriter.builder(), pure, [&](const Values& arguments) {
      const Values own = rewriter.replay(old.body, arguments);
      return joined(own, rewriter.values(refs));
    });
    return pure;
  }

  std::vector<Function> functions_;
  std::map<int, int> pure_;
};

// The positions of the refs among `ids` that a block with these parameters may write.
std::vector<size_t> written_among(Block block, const ValueIds& ids) {
  block.parameters.clear();
  const ValueIds written = written_refs(block);
  std::vector<size_t> positions;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (std::ranges::count(written, ids[i])) positions.push_back(i);
  }
  return positions;
}

}  // namespace

Value with_window(Value x, Value window, const Shape& starts, const Shape& steps, bool adds) {
  Builder& builder = *x.builder;
  const auto is_whole = [&](int axis) {
    return steps[axis] == 1 && window.dim(axis) == x.dim(axis);
  };
  int first = 0, last = x.rank();
  while (first < last && is_whole(first)) ++first;
  while (first < last && is_whole(last - 1)) --last;
  if (first == last) return adds ? x + window : window;
  Values indices;
  for (int axis = first; axis < last; ++axis) {
    const Value positions =
        iota(builder, window.dim(axis)) * size(builder, steps[axis]) + size(builder, starts[axis]);
    indices.push_back(reshape(positions, prepended(window.dim(axis), Shape(last - axis - 1, 1))));
  }
  return scatter(x, window, indices, first, adds ? "add" : "replace");
}

Value with_shape(Value x, const Shape& shape, std::string_view what) {
  Shape wanted = shape;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis].is_unknown()) wanted[axis] = x.dim(axis);
    if (wanted[axis] != x.dim(axis))
      x.builder->require(x.dim(axis), Relation::kEqual, wanted[axis], what);
  }
  return wanted == x.shape() ? x : reshape(x, wanted);
}

PureFunction record_pure(Builder& builder, const Types& parameters, const Builder::Body& function) {
  PureFunction pure{builder.region(parameters, function)};
  const auto is_ref = [&](ValueId id) { return builder.info(id).type.is<abstract::Ref>(); };
  bool is_stateful = std::ranges::any_of(pure.block.parameters, is_ref);
  for_each_node(pure.block, [&](const Node& node) {
    // It stands in for a branch that calls a function whose result is still being inferred.
    if (node.is(kCond) && node.regions.empty())
      fail("a function cannot be transformed from inside itself");
    is_stateful |= node.is(kRefNew) || std::ranges::any_of(node.operands, is_ref);
  });
  if (!is_stateful) return pure;

  Block stateful = std::move(pure.block);
  Types types;
  for (const Type& type : parameters) types.push_back(held_type(type));
  for (const ValueId id : captures(stateful)) {
    if (!is_ref(id)) continue;
    stateful.parameters.push_back(id);
    pure.captured_refs.push_back({&builder, id});
    pure.captured_contents.push_back(ref_get({&builder, id}));
    types.push_back(pure.captured_contents.back().type());
  }
  pure.written = written_among(stateful, stateful.parameters);
  pure.block = builder.region(types, [&](const Values& arguments) {
    Rewriter rewriter(builder, Discharger(builder.functions()));
    Values results = rewriter.replay(stateful, arguments);
    for (const size_t i : pure.written) results.push_back(rewriter.value(stateful.parameters[i]));
    return results;
  });
  return pure;
}

Program discharge(const Program& program, const Environment& environment) {
  Builder builder(environment);
  Values inputs;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    Type type = held_type(program.type(program.main.parameters[i]));
    if (const Tensor* tensor = type.get_if<Tensor>()) {
      Shape shape = tensor->shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis].is_unknown())
          shape[axis] = Dim::symbol(fmt::format("{}.{}", program.inputs[i].name, axis));
      }
      type = tensor->with_shape(shape);
    }
    inputs.push_back(builder.input(program.inputs[i], type));
  }
  Rewriter rewriter(builder, program, Discharger(program.functions));
  Values results = rewriter.replay(program.main, inputs);
  std::vector<Output> outputs = program.outputs;
  for (const size_t i : written_among(program.main, program.main.parameters)) {
    outputs.push_back({program.inputs[i].name});
    results.push_back(rewriter.value(program.main.parameters[i]));
  }
  return builder.finish(std::move(outputs), results);
}

}  // namespace tenon::compiler
