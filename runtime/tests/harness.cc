#include "runtime/tests/harness.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/host/environment.h"

namespace tenon::runtime::tests {
namespace {

const plugins::Discovery& discovery() {
  static const plugins::Discovery found = plugins::discover();
  return found;
}

}  // namespace

Value input(Builder& builder, std::string name, Shape shape, DType dtype) {
  return builder.input({std::move(name)}, abstract::Tensor(dtype, std::move(shape)));
}

Value state(Builder& builder, std::string name, Shape shape) {
  return builder.input({std::move(name)},
                       abstract::Ref{abstract::Tensor(abstract::float32, std::move(shape))});
}

ffi::Tensor floats(const Floats& values) { return floats(values, {std::ssize(values)}); }
ffi::Tensor floats(const Floats& values, const Integers& shape) { return {values, shape}; }
ffi::Tensor integer(int64_t value) { return {Integers{value}, {}}; }

Floats floats_of(ffi::ValueView value) {
  const std::span<float> values = value.as<ffi::TensorView>().values<float>();
  return {values.begin(), values.end()};
}

std::vector<ffi::Value> run_all(Session& session, const Inputs& inputs) {
  std::vector<ffi::Value> outputs(session.model()->program().outputs.size());
  session.run(inputs, outputs);
  return outputs;
}

Floats run(Session& session, const Inputs& inputs) {
  return floats_of(run_all(session, inputs).at(0));
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

const Environment& environment() {
  static const Environment made = make_environment(discovery());
  return made;
}

std::shared_ptr<const Model> compile(Program program, const std::string& backend,
                                     const BackendOptions& options, StateUse use) {
  std::vector<std::string> warnings;
  return std::make_shared<Model>(std::move(program), environment(),
                                 open_backends(discovery(), backend, options, warnings), use);
}

void OnBackend::SetUp() {
  std::string declined = GetParam();
  std::ranges::replace(declined, '_', ',');
  setenv("TENON_OPAQUE_DECLINE", declined.c_str(), /*overwrite=*/1);
}

Program build(const std::function<Values(Builder&)>& body) {
  Builder builder(environment());
  const Values results = body(builder);
  return builder.finish(std::vector<Output>(results.size()), results);
}

}  // namespace tenon::runtime::tests
