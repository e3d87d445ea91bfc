// Ordinary stateful programs, written with the public functions.
#include "sdk/tracing/trace.h"
#include "tenon/sdk/functions.h"
#include "tenon/sdk/training.h"

namespace tenon {
namespace {

NamedRefs zeros_for(const NamedRefs& parameters, const std::string& suffix) {
  if (internal::Trace::find()) {
    internal::fail("TraceError",
                   "an optimiser made here would start afresh in each call\n  make it outside");
  }
  NamedRefs refs;
  for (const auto& [name, parameter] : parameters) {
    std::vector<int64_t> shape;
    for (const Dim& size : parameter.shape()) shape.push_back(value_of(size));
    refs.emplace(name, Ref(Tensor::zeros(parameter.dtype(), shape), {name + suffix}));
  }
  return refs;
}

const Array& gradient_of(const NamedArrays& gradients, const std::string& name) {
  if (!gradients.contains(name))
    internal::fail("KeyError", "there is no gradient for \"{}\"", name);
  return gradients.at(name);
}

}  // namespace

Sgd::Sgd(NamedRefs parameters, SgdOptions options)
    : parameters_(std::move(parameters)),
      velocities_(zeros_for(options.momentum != 0 ? parameters_ : NamedRefs(), ".velocity")),
      options_(options) {}

void Sgd::step(const NamedArrays& gradients, const Array& learning_rate) const {
  for (const auto& [name, parameter] : parameters_) {
    Array direction = gradient_of(gradients, name);
    if (options_.weight_decay != 0) direction = direction + options_.weight_decay * parameter;
    if (options_.momentum != 0) {
      direction = options_.momentum * velocities_.at(name) + direction;
      velocities_.at(name).set(direction);
    }
    parameter.set(parameter - learning_rate * direction);
  }
}

AdamW::AdamW(NamedRefs parameters, AdamWOptions options)
    : parameters_(std::move(parameters)),
      means_(zeros_for(parameters_, ".mean")),
      squares_(zeros_for(parameters_, ".square")),
      count_(Tensor::zeros(int64, {}),
             {(parameters_.empty() ? "" : parameters_.begin()->first) + ".steps"}),
      options_(options) {}

void AdamW::step(const NamedArrays& gradients, const Array& learning_rate) const {
  const auto [beta1, beta2, epsilon, weight_decay] = options_;
  count_.set(count_ + 1);
  // In float64, since 1 - beta2^count cancels.
  const Array count = astype(count_, float64);
  const Array step_size = learning_rate / (1 - power(beta1, count));
  const Array correction = 1 / sqrt(1 - power(beta2, count));
  for (const auto& [name, parameter] : parameters_) {
    const Array& gradient = gradient_of(gradients, name);
    const Array mean = beta1 * means_.at(name) + (1 - beta1) * gradient;
    const Array square = beta2 * squares_.at(name) + (1 - beta2) * (gradient * gradient);
    means_.at(name).set(mean);
    squares_.at(name).set(square);
    const DType dtype = parameter.dtype();
    const Array kept =
        weight_decay == 0 ? parameter.get() : parameter * (1 - learning_rate * weight_decay);
    parameter.set(kept - astype(step_size, dtype) * mean /
                             (sqrt(square) * astype(correction, dtype) + epsilon));
  }
}

}  // namespace tenon
