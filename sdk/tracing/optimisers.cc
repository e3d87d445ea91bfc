// Ordinary stateful programs, written with the public functions.
#include <cmath>

#include "compiler/transforms/discharge.h"
#include "sdk/tracing/trace.h"
#include "tenon/sdk/functions.h"
#include "tenon/sdk/training.h"

namespace tenon {
namespace {

// In 16 bits, squares of gradients underflow and running means stall.
DType working_dtype(const Ref& parameter) {
  return parameter.dtype() == float64 ? float64 : float32;
}

void require_within(const char* name, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  internal::fail("ValueError", "{} must be at least 0 and below {}, not {}", name, limit, value);
}

NamedRefs zeros_for(const NamedRefs& parameters, const std::string& suffix) {
  if (internal::Trace::find()) {
    internal::fail("TraceError",
                   "an optimiser made here would start afresh in each call\n  make it outside");
  }
  NamedRefs refs;
  for (const auto& [name, parameter] : parameters) {
    std::vector<int64_t> shape;
    for (const Dim& size : parameter.shape()) shape.push_back(value_of(size));
    refs.emplace(name, Ref(Tensor::zeros(working_dtype(parameter), shape), {name + suffix}));
  }
  return refs;
}

Array gradient_of(const NamedArrays& gradients, const std::string& name, const Array& weights) {
  if (!gradients.contains(name))
    internal::fail("KeyError", "there is no gradient for \"{}\"", name);
  return internal::traced([&](internal::Trace& trace) {
    const compiler::Value gradient = trace.value(astype(gradients.at(name), weights.dtype()));
    const std::string misfit = fmt::format("the gradient of \"{}\" must have its shape", name);
    if (gradient.rank() != trace.value(weights).rank()) compiler::fail("{}", misfit);
    return trace.array(with_shape(gradient, trace.value(weights).shape(), misfit));
  });
}

// A write to a ref ends the pass that computes its value, so all of them wait for the last.
class Writes {
 public:
  void add(const Ref& ref, const Array& value) {
    pending_.emplace_back(ref, astype(value, ref.dtype()));
  }
  void make() const {
    for (const auto& [ref, value] : pending_) ref.set(value);
  }

 private:
  std::vector<std::pair<Ref, Array>> pending_;
};

}  // namespace

Sgd::Sgd(NamedRefs parameters, SgdOptions options)
    : parameters_(std::move(parameters)),
      velocities_(zeros_for(options.momentum != 0 ? parameters_ : NamedRefs(), ".velocity")),
      options_(options) {
  require_within("momentum", options.momentum);
  require_within("weight_decay", options.weight_decay);
}

void Sgd::step(const NamedArrays& gradients, const Array& learning_rate) const {
  Writes writes;
  for (const auto& [name, parameter] : parameters_) {
    const Array weights = astype(parameter, working_dtype(parameter));
    Array direction = gradient_of(gradients, name, weights);
    if (options_.weight_decay != 0) direction = direction + options_.weight_decay * weights;
    if (options_.momentum != 0) {
      direction = options_.momentum * velocities_.at(name) + direction;
      writes.add(velocities_.at(name), direction);
    }
    writes.add(parameter, weights - learning_rate * direction);
  }
  writes.make();
}

AdamW::AdamW(NamedRefs parameters, AdamWOptions options)
    : parameters_(std::move(parameters)),
      means_(zeros_for(parameters_, ".mean")),
      squares_(zeros_for(parameters_, ".square")),
      count_(Tensor::zeros(int64, {}),
             {(parameters_.empty() ? "" : parameters_.begin()->first) + ".steps"}),
      options_(options) {
  require_within("beta1", options.beta1, 1);
  require_within("beta2", options.beta2, 1);
  require_within("epsilon", options.epsilon);
  require_within("weight_decay", options.weight_decay);
}

void AdamW::step(const NamedArrays& gradients, const Array& learning_rate) const {
  const auto [beta1, beta2, epsilon, weight_decay] = options_;
  Writes writes;
  writes.add(count_, count_ + 1);
  // In float64, since 1 - beta2^count cancels.
  const Array count = astype(count_ + 1, float64);
  const Array step_size = learning_rate / (1 - power(beta1, count));
  const Array correction = 1 / sqrt(1 - power(beta2, count));
  for (const auto& [name, parameter] : parameters_) {
    const DType dtype = working_dtype(parameter);
    const Array weights = astype(parameter, dtype);
    const Array gradient = gradient_of(gradients, name, weights);
    const Array mean = beta1 * means_.at(name) + (1 - beta1) * gradient;
    const Array square = beta2 * squares_.at(name) + (1 - beta2) * (gradient * gradient);
    writes.add(means_.at(name), mean);
    writes.add(squares_.at(name), square);
    const Array kept = weight_decay == 0 ? weights : weights * (1 - learning_rate * weight_decay);
    const Array step =
        astype(step_size, dtype) * mean / (sqrt(square) * astype(correction, dtype) + epsilon);
    writes.add(parameter, kept - step);
  }
  writes.make();
}

}  // namespace tenon
