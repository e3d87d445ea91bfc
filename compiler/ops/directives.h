// Operations that tell a transform what to do. No backend sees one: `optimise` removes the rest.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

extern const Operation kStopGradient, kCustomDerivative, kAxisSum, kAxisIndex, kRematBegin,
    kRematEnd;

// x, with a derivative of zero.
Value stop_gradient(Value x);

// Maps the arguments, the results, and a tangent for each argument to a tangent for each result;
// or, in reverse, a cotangent for each result to one for each argument.
using DerivativeRule =
    std::function<Values(const Values& arguments, const Values& results, const Values& given)>;
enum class Mode { kForward, kReverse };

// function(arguments), differentiated by `rule`. A forward rule is linear in its tangents and
// serves both modes. A reverse rule may do anything, but serves only reverse mode.
Values custom_derivative(Builder& builder, const Builder::Body& function, const Values& arguments,
                         Mode mode, const DerivativeRule& rule);

// Calls `function`, whose inner values reverse mode computes again instead of keeping them. Its
// nodes stay in the block, between two marks, so no other transform needs a rule for it.
void remat(Builder& builder, const std::function<void()>& function);

// The sum of x over the instances along a named axis: that of an enclosing vmap, or else one that a
// plugin provides, such as "mpi".
Value axis_sum(Value x, std::string axis);
// This instance's position along a named axis, and the number of instances, as i64 scalars.
Value axis_index(Builder& builder, std::string axis);
Value axis_size(Builder& builder, std::string axis);

}  // namespace tenon::compiler
