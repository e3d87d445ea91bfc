#include <algorithm>
#include <set>

#include "formats/text/text.h"
#include "runtime/host/packed_call.h"
#include "sdk/src/errors.h"
#include "sdk/src/fallbacks.h"
#include "sdk/src/model_impl.h"

namespace tenon {
namespace {

using internal::fail;
using internal::translated;

Port port_of(std::string name, compiler::Type type, bool is_optional) {
  Port port{.name = std::move(name), .is_optional = is_optional};
  if (const auto* ref = type.get_if<abstract::Ref>()) type = compiler::Type(ref->contents);
  for (int depth = 0; type.is<abstract::List>(); ++depth) {
    port.is_list = depth > 0 || !is_optional;
    type = compiler::Type(type.as<abstract::List>().element);
  }
  if (const auto* tensor = type.get_if<abstract::Tensor>()) {
    port.dtype = tensor->dtype();
    port.shape = tensor->shape();
  }
  return port;
}

Port port_of(const compiler::Input& input, const compiler::Type& type) {
  Port port = port_of(input.name, type, input.optional);
  port.has_default = input.fallback.has_value();
  return port;
}

}  // namespace

std::vector<std::string> internal::names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

StatePairs::StatePairs(const char* rule) : automatic(rule == std::string_view("auto")) {
  if (!automatic && rule != std::string_view("none")) {
    fail("ValueError", "state must be \"auto\", \"none\" or pairs of names, not \"{}\"", rule);
  }
}

std::string Port::type() const {
  std::string text = dtype == DType() ? "?" : std::string(abstract::name(dtype));
  if (dtype != DType()) text += shape ? abstract::str(*shape) : "[...]";
  if (is_list) text = "list<" + text + ">";
  return is_optional ? "optional<" + text + ">" : text;
}

internal::ModelImpl::ModelImpl(internal::Pipeline given_pipeline, internal::Source given_source)
    : pipeline(std::move(given_pipeline)), source(std::move(given_source)) {
  try {
    compiler::Program program = pipeline.read(source, {.warnings = &warnings});
    // Before the weights are packed, or it would map their pages again.
    metadata = source.metadata();
    adopt(std::move(program));
  } catch (const formats::DeferredImport& request) {
    metadata = source.metadata();
    defer(request);
  }
  check_likely_sizes();
}

// The signature is as pair_state will make it, but for which sizes of the state may change.
void internal::ModelImpl::defer(formats::DeferredImport request) {
  why_deferred = request.what();
  const std::vector<compiler::StatePair> pairs =
      pipeline.state_pairs({.inputs = request.inputs, .outputs = request.outputs});
  const auto is_state = [&](const std::string& name) {
    return std::ranges::count(pairs, name, &compiler::StatePair::input) > 0;
  };
  for (const auto* needed : {&request.values, &request.ranks, &request.shapes}) {
    if (std::ranges::any_of(*needed, is_state)) fixed();
  }
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    Port port = port_of(request.inputs[i], request.input_types[i]);
    if (std::ranges::count(request.ranks, port.name)) port.shape.reset();
    (is_state(port.name) ? state : inputs).push_back(std::move(port));
  }
  std::erase_if(request.inputs, [&](const compiler::Input& input) { return is_state(input.name); });
  specialiser = std::make_unique<internal::Specialiser>(request);
  for (const compiler::Output& output : pipeline.visible_outputs(request.outputs, pairs))
    outputs.push_back({.name = output.name, .is_optional = output.optional});
  index_ports();
}

internal::ModelImpl::ModelImpl(internal::Pipeline given_pipeline, compiler::Program program)
    : pipeline(std::move(given_pipeline)) {
  adopt(std::move(program));
}

void internal::ModelImpl::adopt(compiler::Program read) {
  compilation =
      pipeline.compile(pipeline.apply_signature(std::move(read)), runtime::StateUse::kSessions);
  warnings.insert(warnings.end(), compilation->warnings.begin(), compilation->warnings.end());
  fallbacks = fallbacks_of(*compilation->placed, pipeline.options());
  if (const auto warning = slow_path_warning(fallbacks)) warnings.push_back(*warning);
  const compiler::Program& program = compilation->program;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const compiler::Type& type = program.type(program.main.parameters[i]);
    (type.is<abstract::Ref>() ? state : inputs).push_back(port_of(program.inputs[i], type));
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const compiler::Output& output = program.outputs[i];
    outputs.push_back(port_of(output.name, program.type(program.main.results[i]), output.optional));
  }
  index_ports();
}

void internal::ModelImpl::index_ports() {
  for (size_t i = 0; i < inputs.size(); ++i) input_positions[inputs[i].name] = i;
  output_names = std::make_shared<const std::vector<std::string>>(internal::names_of(outputs));
}

void internal::ModelImpl::check_likely_sizes() {
  std::set<std::string> known;
  for (const std::vector<Port>* ports : {&inputs, &state}) {
    for (const Port& port : *ports) {
      for (const Dim& size : port.shape.value_or(Shape())) {
        for (std::string& name : size.symbols()) known.insert(std::move(name));
      }
    }
  }
  for (const auto& [name, size] : pipeline.options().likely_sizes) {
    if (known.contains(name)) continue;
    warnings.push_back(
        fmt::format("no input has a size named \"{}\", so its likely value is unused", name));
  }
}

const internal::Compilation& internal::ModelImpl::fixed() const {
  if (compilation) return *compilation;
  fail("ModelError",
       "{}\n  such a model can only be run; export it with fixed ranks and constant axes",
       why_deferred);
}

const compiler::Program& internal::ModelImpl::for_tracing() const {
  const compiler::Program& program = fixed().program;
  if (source.format() != Source::Format::kOnnx) return program;
  std::call_once(recognising_,
                 [&] { recognised_ = with_composites(program, pipeline.environment()); });
  return recognised_;
}

size_t internal::ModelImpl::position_of_input(std::string_view name) const {
  const auto found = input_positions.find(name);
  if (found != input_positions.end()) return found->second;
  if (std::ranges::count(state, name, &Port::name)) {
    fail("KeyError", "\"{}\" is state, which the session keeps, so leave it out", name);
  }
  fail("KeyError", "the model has no input \"{}\"; its inputs are {}", name,
       internal::quoted_names(internal::names_of(inputs)));
}

std::vector<TenonValue> internal::ModelImpl::by_position(const Inputs& given) const {
  std::vector<TenonValue> arguments(inputs.size(), tenon_none());
  for (const auto& [name, value] : given) arguments[position_of_input(name)] = value.raw();
  return arguments;
}

const std::vector<Port>& Model::inputs() const { return impl_->inputs; }
const std::vector<Port>& Model::outputs() const { return impl_->outputs; }
const std::vector<Port>& Model::state() const { return impl_->state; }
const std::map<std::string, std::string>& Model::metadata() const { return impl_->metadata; }
const std::vector<std::string>& Model::warnings() const { return impl_->warnings; }

const std::vector<Fallback>& Model::fallbacks() const { return impl_->fallbacks; }

void Model::save(const std::string& path) const {
  if (path.ends_with(".onnx")) {
    internal::fail("ValueError", "save writes .tn text, not ONNX: {}\n  save_onnx writes ONNX",
                   path);
  }
  compiler::for_each_node(impl_->fixed().program.main, [&](const compiler::Node& node) {
    if (!node.is(runtime::kPackedCall)) return;
    internal::fail("ValueError",
                   "the model calls the packed function {}, which a file cannot hold\n  make it a "
                   "custom operation of a plugin",
                   node.attributes.callee().name);
  });
  translated([&] { formats::write_text(path, impl_->fixed().program); });
}

Model load(const std::string& path, const Options& options) {
  return translated([&] {
    internal::Source source = internal::Source::open(path);
    return internal::make_model(internal::Pipeline(options), std::move(source));
  });
}

Model load_from_memory(std::string_view contents, const Options& options,
                       const std::optional<std::string>& folder) {
  return translated([&] {
    return internal::make_model(internal::Pipeline(options),
                                internal::Source::copy_of(contents, folder));
  });
}

}  // namespace tenon
