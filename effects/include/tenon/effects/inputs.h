// A function's effects, checked against what is known of its inputs.
#pragma once

#include <span>

#include "tenon/abstract/value.h"
#include "tenon/effects/effect.h"

namespace tenon::effects {

// Throws if an effect names an input that does not exist or cannot be a ref, or if two inputs are
// known to be the same ref and the function changes it. Effects on variables are not checked.
void check_inputs(const EffectSet& effects, std::span<const abstract::Value> inputs);

}  // namespace tenon::effects
