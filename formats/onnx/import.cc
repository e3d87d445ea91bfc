#include "formats/onnx/import.h"

#include <algorithm>
#include <random>

#include "formats/onnx/node_order.h"
#include "formats/onnx/scope.h"

namespace tenon::formats {

compiler::Program import_onnx(const OnnxBytes& model, const std::optional<std::string>& path,
                              const compiler::Environment& environment,
                              const OnnxOptions& options) {
  onnx::ModelProto proto = onnx::parse_model(model.bytes);
  if (options.choose_outputs) {
    std::vector<std::string> names;
    for (const onnx::ValueInfoProto& output : proto.graph.outputs) names.emplace_back(output.name);
    const std::vector<std::string> chosen = options.choose_outputs(names);
    prune(proto.graph, [&](std::string_view name) { return std::ranges::count(chosen, name) > 0; });
  }
  const onnx::Catalogue catalogue(proto, environment);
  const onnx::Catalogue::Report report = catalogue.check(proto);
  if (options.warnings) *options.warnings = report.warnings;
  const int64_t most_builds = 8 * report.node_count + 10'000;

  compiler::Builder builder(environment);
  onnx::Weights weights(model, path);
  const onnx::Signature signature(proto, weights, options, builder);
  onnx::Context context{builder,
                        catalogue,
                        weights,
                        signature,
                        options.seed ? *options.seed : std::random_device()(),
                        most_builds};
  onnx::Scope scope(context, proto.opsets);
  for (size_t i = 0; i < signature.inputs().size(); ++i) {
    scope.define(signature.inputs()[i].name,
                 {signature.arguments()[i], signature.inputs()[i].optional});
  }

  onnx::Bindings built;
  try {
    built = scope.build(proto.graph);
  } catch (const onnx::TooManyBuilds&) {
    compiler::fail(
        "nested branches or loops had to be built again and again, past the limit of {} nodes",
        most_builds);
  }
  std::vector<compiler::Output> outputs;
  compiler::Values results;
  for (const onnx::Binding& result : built) {
    outputs.push_back({std::string(proto.graph.outputs[results.size()].name), result.is_optional});
    results.push_back(result.value);
  }
  return builder.finish(std::move(outputs), results);
}

}  // namespace tenon::formats
