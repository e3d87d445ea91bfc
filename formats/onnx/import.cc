#include "formats/onnx/import.h"

#include <random>

#include "formats/onnx/scope.h"

namespace tenon::formats {

compiler::Program import_onnx(const OnnxBytes& model, const std::optional<std::string>& folder,
                              const compiler::Environment& environment,
                              const OnnxOptions& options) {
  const onnx::ModelProto proto = onnx::parse_model(model.bytes);
  const onnx::Catalogue catalogue(proto, environment);
  catalogue.check(proto);

  compiler::Builder builder(environment);
  onnx::Weights weights(model, folder);
  const onnx::Signature signature(proto, weights, options, builder);
  onnx::Context context{builder, catalogue, weights, signature,
                        options.seed ? *options.seed : std::random_device()()};
  onnx::Scope scope(context, proto.opsets);
  for (size_t i = 0; i < signature.inputs().size(); ++i) {
    scope.define(signature.inputs()[i].name,
                 {signature.arguments()[i], signature.inputs()[i].optional});
  }

  std::vector<compiler::Output> outputs;
  compiler::Values results;
  for (const onnx::Binding& result : scope.build(proto.graph)) {
    outputs.push_back({std::string(proto.graph.outputs[results.size()].name), result.is_optional});
    results.push_back(result.value);
  }
  return builder.finish(std::move(outputs), results);
}

}  // namespace tenon::formats
