// The SDK for C and other languages. docs/c.md lists these functions.
#include <set>

#include "formats/onnx/header.h"
#include "runtime/state/exchange.h"
#include "sdk/packed/conversions.h"
#include "sdk/src/session_impl.h"
#include "tenon/ffi/export.h"
#include "tenon/sdk/devices.h"

namespace tenon::packed {
namespace {

using ffi::Map;
using ffi::Object;
using Text = const std::string&;

Value describe(const Port& port) {
  std::vector<Value> sizes;
  for (const Dim& size : port.shape.value_or(Shape())) {
    sizes.push_back(size.constant() ? Value(*size.constant()) : Value(size.str()));
  }
  return Map{{"name", port.name},
             {"type", port.type()},
             {"dtype", port.dtype == DType() ? Value() : Value(port.dtype)},
             {"shape", port.shape ? Value(sizes) : Value()},
             {"is_list", port.is_list},
             {"is_optional", port.is_optional},
             {"has_default", port.has_default}};
}

Map signature(const Model& model) {
  const auto list = [](const std::vector<Port>& ports) {
    std::vector<Value> described;
    for (const Port& port : ports) described.push_back(describe(port));
    return described;
  };
  return {{"inputs", list(model.inputs())},
          {"outputs", list(model.outputs())},
          {"state", list(model.state())}};
}

// Borrows from `inputs`.
std::vector<TenonValue> by_position(const Model& model, const Map& inputs) {
  const internal::ModelImpl& impl = internal::impl_of(model);
  std::vector<TenonValue> arguments(impl.inputs.size(), tenon_none());
  for (const auto& [name, value] : inputs)
    arguments[impl.position_of_input(name.as<std::string_view>())] = value.raw();
  return arguments;
}

// Names the outputs of runs of one model, which may list one output twice.
class OutputNames {
 public:
  explicit OutputNames(const Model& model) {
    std::set<std::string_view> seen;
    for (size_t i = 0; i < model.outputs().size(); ++i) {
      if (seen.insert(model.outputs()[i].name).second)
        names_.emplace_back(model.outputs()[i].name, i);
    }
  }

  Map operator()(std::span<const Value> outputs) const {
    std::vector<Map::Entry> entries;
    entries.reserve(names_.size());
    for (const auto& [name, position] : names_) entries.emplace_back(name, outputs[position]);
    return Map(entries);
  }

 private:
  std::vector<std::pair<Value, size_t>> names_;
};

Map run(Session& session, const Map& inputs) {
  std::vector<Value> outputs(session.model().outputs().size());
  session.run(by_position(session.model(), inputs), outputs);
  return OutputNames(session.model())(outputs);
}

std::vector<Value> run_batch(const ffi::Array& handles, const ffi::Array& inputs) {
  std::vector<Session*> sessions;
  for (const ffi::ValueView handle : handles) sessions.push_back(&*handle.as<Object<Session>>());
  const std::vector<Value> outputs = internal::run_batch_by_position(
      sessions, inputs.size(),
      [&](size_t i) { return by_position(sessions[i]->model(), inputs[i].as<Map>()); });
  if (sessions.empty()) return {};
  const OutputNames named(sessions[0]->model());
  const size_t width = outputs.size() / sessions.size();
  std::vector<Value> maps;
  maps.reserve(sessions.size());
  for (size_t i = 0; i < sessions.size(); ++i)
    maps.emplace_back(named(std::span(outputs).subspan(i * width, width)));
  return maps;
}

std::vector<Value> fallbacks(const Model& model) {
  std::vector<Value> rows;
  for (const Fallback& each : model.fallbacks()) {
    rows.emplace_back(Map{{"operation", each.operation},
                          {"node", each.node},
                          {"type", each.type},
                          {"reason", each.reason}});
  }
  return rows;
}

std::vector<Value> profile(Session& session, const Map& inputs,
                           const std::optional<std::string>& trace) {
  std::vector<Value> rows;
  for (const ProfileRow& row : session.profile(Value(inputs).as<Inputs>(), trace)) {
    rows.emplace_back(Map{{"kind", row.kind},
                          {"backend", row.backend},
                          {"operations", row.operations},
                          {"nodes", row.nodes},
                          {"inputs", row.inputs},
                          {"outputs", row.outputs},
                          {"calls", row.calls},
                          {"seconds", row.seconds}});
  }
  return rows;
}

Map memory(Session& session) {
  const MemoryUse use = session.memory();
  return {{"arena", use.arena}, {"unshared", use.unshared}, {"workspace", use.workspace},
          {"state", use.state}, {"log", use.log},           {"total", use.total}};
}

Model load_bytes(ffi::Bytes contents, ffi::ValueView options,
                 const std::optional<std::string>& folder) {
  const std::string_view text(reinterpret_cast<const char*>(contents.data()), contents.size());
  return load_from_memory(text, options_of(options), folder);
}

Object<Session> open_session(const Model& model, const std::optional<std::string>& saved) {
  return Object<Session>::make(saved ? model.session(*saved) : model.session());
}

Map onnx_header(const Model& model) {
  const internal::Source& source = internal::impl_of(model).source;
  const bool is_onnx = source.format() == internal::Source::Format::kOnnx;
  const formats::OnnxHeader header =
      formats::read_onnx_header(is_onnx ? source.contents.bytes : "");
  return {{"producer_name", header.producer},
          {"domain", header.domain},
          {"description", header.description},
          {"graph_name", header.graph_name},
          {"graph_description", header.graph_description},
          {"version", header.version}};
}

Map private_functions() {
  Table table;
  add_arrays(table);
  add_checkpoints(table);
  add_journal(table);
  add_layers(table);
  add_tracing(table);
  table.emplace_back("is_device_output", runtime::is_device_output);
  table.emplace_back("model_contents", [](const Model& model) {
    return Value(
        ffi::Bytes(std::as_bytes(std::span(internal::impl_of(model).source.contents.bytes))));
  });
  table.emplace_back("onnx_header", onnx_header);
  std::vector<Map::Entry> entries;
  for (const ffi::Function& function : table) entries.emplace_back(function.name(), function);
  return Map(entries);
}

}  // namespace

TENON_EXPORT(version, [] { return TENON_SDK_VERSION; });
TENON_EXPORT(load,
             [](Text path, ffi::ValueView options) { return load(path, options_of(options)); });
TENON_EXPORT(load_from_memory, load_bytes);
TENON_EXPORT(signature, signature);
TENON_EXPORT(metadata, [](const Model& model) { return model.metadata(); });
TENON_EXPORT(warnings, [](const Model& model) { return model.warnings(); });
TENON_EXPORT(save_model, [](const Model& model, Text path) { model.save(path); });
TENON_EXPORT(session, open_session);
TENON_EXPORT(run, run);
TENON_EXPORT(run_batch, run_batch);
TENON_EXPORT(fallbacks, fallbacks);
TENON_EXPORT(profile, profile);
TENON_EXPORT(memory, memory);
TENON_EXPORT(cancel, [](Session& session) { session.cancel(); });
TENON_EXPORT(checkpoint, [](Session& session) { return session.checkpoint(); });
TENON_EXPORT(rollback, [](Session& session, const Checkpoint& mark) { session.rollback(mark); });
TENON_EXPORT(release, [](Session& session, const Checkpoint& mark) { session.release(mark); });
TENON_EXPORT(fork, [](Session& session) { return Object<Session>::make(session.fork()); });
TENON_EXPORT(reset, [](Session& session) { session.reset(); });
TENON_EXPORT(truncate, [](Session& session, int64_t length) { session.truncate(length); });
TENON_EXPORT(select,
             [](Session& session, const std::vector<int64_t>& rows) { session.select(rows); });
TENON_EXPORT(assign, [](Session& session, const std::map<std::string, Tensor>& state) {
  session.assign(state);
});
TENON_EXPORT(trim, [](Session& session) { session.trim(); });
TENON_EXPORT(state, [](Session& session) { return session.state(); });
TENON_EXPORT(save, [](Session& session, Text path) { session.save(path); });
TENON_EXPORT(to_host, to_host);
TENON_EXPORT(_private, private_functions);

}  // namespace tenon::packed
