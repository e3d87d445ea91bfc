// Optimisers.
#pragma once

#include "tenon/sdk/ref.h"

namespace tenon {

// Make an optimiser outside a traced function, and call `step` inside one. Its own state is refs,
// named after the parameters, so a traced model saves and rolls it back with them.

struct SgdOptions {
  double momentum = 0;
  double weight_decay = 0;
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
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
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
