// Optimisers.
#pragma once

#include "tenon/sdk/ref.h"

namespace tenon {

// Make an optimiser outside a traced function, and call `step` inside one. Its own state is refs,
// named after the parameters, so a traced model saves and rolls it back with them. `step` takes a
// gradient under each parameter's name and a scalar rate, and updates the parameters in place.

struct SgdOptions {
  double momentum = 0;      // The share of the last step's direction that the next one keeps.
  double weight_decay = 0;  // This much of a parameter is added to its gradient.
};

class Sgd {
 public:
  explicit Sgd(NamedRefs parameters, SgdOptions options = {});
  void step(const NamedArrays& gradients, const Array& learning_rate) const;

 private:
  NamedRefs parameters_, velocities_;
  SgdOptions options_;
};

struct AdamWOptions {
  double beta1 = 0.9;          // The share of the gradient's running mean that a step keeps.
  double beta2 = 0.999;        // The same for the mean of its square.
  double epsilon = 1e-8;       // Added to the root of that mean.
  double weight_decay = 0.01;  // A step takes this much of a parameter away, times the rate.
};

class AdamW {
 public:
  explicit AdamW(NamedRefs parameters, AdamWOptions options = {});
  void step(const NamedArrays& gradients, const Array& learning_rate) const;

 private:
  NamedRefs parameters_, means_, squares_;
  Ref count_;
  AdamWOptions options_;
};

}  // namespace tenon
