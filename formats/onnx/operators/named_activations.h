// Activations that an attribute names: those of recurrent layers, and of fused operators.
#pragma once

#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {

struct NamedActivation {
  std::string_view name;  // In lower case.
  Value (*formula)(Value x, double alpha, double beta);
  std::optional<double> alpha, beta;  // The parameters that it takes, at first with their defaults.

  Value operator()(Value x) const { return formula(x, alpha.value_or(0), beta.value_or(0)); }
};

// In any case. Throws if there is none.
NamedActivation activation_named(std::string_view name);

}  // namespace tenon::formats::onnx
