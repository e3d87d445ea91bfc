// Traced functions as models, and models inside traced functions.
#include "sdk/tracing/models.h"

#include <algorithm>
#include <set>

#include "compiler/ops/lists.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/rewriter.h"
#include "sdk/src/model_impl.h"
#include "tenon/sdk/jit.h"

namespace tenon {
namespace {

using internal::Trace;

compiler::Value argument_for(Trace& trace, const compiler::Input& input, const compiler::Type& type,
                             const NamedArrays& given) {
  const auto found = given.find(input.name);
  const auto* list = type.get_if<abstract::List>();
  if (list && !(input.optional && list->element.is<abstract::Tensor>())) {
    compiler::fail("input \"{}\" is a list, which a traced function cannot pass", input.name);
  }
  if (found == given.end()) {
    if (list) return list_empty(trace.builder(), list->element);
    if (input.fallback) return trace.builder().constant(*input.fallback, input.name);
    compiler::fail("input \"{}\" is missing; it is {}", input.name, type.str());
  }
  const abstract::DType wanted = (list ? list->element : type).as<abstract::Tensor>().dtype();
  compiler::Value value = trace.value_like(found->second, wanted);
  if (value.dtype() == abstract::float64 && wanted == abstract::float32)
    value = convert(value, wanted);
  return list ? compiler::list_of({value}) : value;
}

}  // namespace

Model internal::model_of(Pipeline pipeline, Recording recording) {
  std::set<std::string> names;
  for (size_t i = 0, unnamed = 0; i < recording.slots.size(); ++i) {
    compiler::Input& input = recording.program.inputs[i];
    if (const auto& ref = recording.slots[i].captured) {
      if (ref->options.name.empty()) input.name = fmt::format("state_{}", unnamed++);
      input.fallback = constant_of(ref->read());
    }
    if (!names.insert(input.name).second) {
      fail("TraceError",
           "two inputs or refs are named \"{}\"; give each Ref its own name, optimisers' "
           "parameters too",
           input.name);
    }
  }
  return make_model(std::move(pipeline), std::move(recording.program));
}

Model trace(const std::function<NamedArrays(const NamedArrays&)>& function,
            const std::vector<Port>& inputs, const Options& options) {
  const auto record = [&] {
    internal::Pipeline pipeline(options);
    Trace recorder(pipeline.environment());
    NamedArrays arguments;
    for (const Port& port : inputs) arguments[port.name] = recorder.add_input(port);
    Arrays results;
    std::vector<compiler::Output> outputs;
    for (const auto& [name, result] : function(arguments)) {
      outputs.push_back({name});
      results.push_back(result);
    }
    return internal::model_of(std::move(pipeline), recorder.finish(results, std::move(outputs)));
  };
  return internal::translated(record, "TraceError");
}

NamedArrays Model::operator()(const NamedArrays& inputs, const NamedRefs& state) const {
  return internal::traced([&](Trace& trace) {
    const compiler::Program& program = impl_->for_tracing();
    for (const auto& [name, input] : inputs) impl_->position_of_input(name);
    compiler::Values arguments;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      const compiler::Input& input = program.inputs[i];
      const compiler::Type& type = program.type(program.main.parameters[i]);
      if (type.is<abstract::Ref>() && !state.contains(input.name)) {
        compiler::fail("the model's state \"{}\" is missing\n  pass the refs of initial_state",
                       input.name);
      }
      arguments.push_back(type.is<abstract::Ref>() ? trace.value(state.at(input.name))
                                                   : argument_for(trace, input, type, inputs));
    }
    const compiler::Values results = inline_program(trace.builder(), program, arguments);
    NamedArrays outputs;
    for (size_t i = 0; i < results.size(); ++i)
      outputs[program.outputs[i].name] = trace.array(results[i]);
    return outputs;
  });
}

NamedRefs Model::initial_state(const std::map<std::string, int64_t>& sizes) const {
  NamedRefs refs;
  for (const compiler::Input& input : impl_->fixed().program.inputs) {
    const auto port = std::ranges::find(state(), input.name, &Port::name);
    if (port == state().end()) continue;
    RefOptions options{input.name};
    std::vector<int64_t> shape;
    for (const Dim& size : *port->shape) {
      std::map<std::string, Dim> known;
      for (const std::string& symbol : size.symbols())
        known[symbol] = sizes.contains(symbol) ? sizes.at(symbol) : 1;
      if (size.is_unknown()) options.growing.push_back(std::ssize(shape));
      shape.push_back(size.substitute(known).constant().value_or(0));
    }
    const Tensor first =
        input.fallback ? internal::tensor_of(*input.fallback) : Tensor::zeros(port->dtype, shape);
    refs.emplace(input.name, Ref(first, options));
  }
  return refs;
}

}  // namespace tenon
