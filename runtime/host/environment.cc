#include "runtime/host/environment.h"

#include "runtime/host/custom_operation.h"
#include "runtime/host/launch.h"
#include "runtime/host/offer.h"

namespace tenon::runtime {
namespace {

using compiler::Constant;

Constant evaluate(const Backend& reference, std::string_view op,
                  const std::vector<Constant>& operands, const compiler::Attributes& attributes,
                  DType dtype, const Integers& shape) {
  Offer offer;
  std::vector<int32_t> indices;
  std::vector<RuntimeValue> data;
  for (const Constant& operand : operands) {
    indices.push_back(offer.add_input(operand.dtype, compiler::as_dims(operand.shape), nullptr));
    data.push_back(aligned_view(operand));
  }
  Shape result_shape;
  for (const int64_t size : shape) result_shape.push_back(size < 0 ? Dim::symbol("count") : size);
  offer.add_node(op, attributes, indices, {offer.add_result(dtype, result_shape, true)});

  RuntimeValue& result = data.emplace_back(dtype, shape);
  Queue host;
  Pool pool;
  if (offer.symbols().empty()) result.allocate(pool, host);
  const int64_t unknown = -1;
  Launch launch(host);
  launch.symbols = &unknown;
  launch.allocate = [&](int32_t) -> std::pair<RuntimeValue&, Pool&> { return {result, pool}; };
  std::vector<TenonValue> arguments{tenon_pointer(static_cast<TenonLaunch*>(&launch))};
  for (const RuntimeValue& value : data) arguments.push_back(tenon_tensor_view(&value.tensor));
  try {
    reference.compile(offer.graph())(arguments.data(), arguments.size());
  } catch (const ffi::Error& error) {
    compiler::fail("{}", error.message());
  }
  for (const Constant& operand : operands) drop_pages(operand);
  return {dtype, {result.shape().begin(), result.shape().end()}, result.owner};
}

}  // namespace

compiler::Environment make_environment(const plugins::Discovery& discovery) {
  compiler::Environment environment;
  const auto reference = std::make_shared<Backend>(discovery.at("reference"), 0, BackendOptions());
  environment.evaluate = [reference](const auto&... arguments) {
    return evaluate(*reference, arguments...);
  };
  for (const plugins::Candidate& candidate : discovery.candidates) {
    for (int i = 0; candidate.usable() && i < candidate.plugin.operation_count; ++i) {
      environment.custom_operations.push_back(&custom_operation(*candidate.plugin.operations[i]));
    }
  }
  return environment;
}

}  // namespace tenon::runtime
