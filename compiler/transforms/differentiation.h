// What forward and reverse mode share.
#pragma once

#include "compiler/ir/operation.h"
#include "compiler/transforms/dependence.h"
#include "compiler/transforms/discharge.h"

namespace tenon::compiler {

// A function that is about to be differentiated at its primals.
struct Differentiand {
  Differentiand(Builder& builder, const Builder::Body& function, const Values& primals);

  // Stores what the function wrote to refs, given the results of `pure`, and returns the others.
  Values commit(Values results) const;

  PureFunction pure;
  Values arguments;  // For the parameters of `pure`.
  ValueIds sources;  // The parameter that stands for each primal, or -1 if none can have a tangent.
  Values contents;   // Each primal as a tensor.
};

// `given` as the tangent or the cotangent of `primal`, after checking that it can be.
Value fitted(Value given, Value primal, std::string_view what, size_t position);

// A composite as a function of the operands at these positions.
Builder::Body decomposition(const Application& call, const std::vector<size_t>& positions);

// Throws unless the node's derivative can be had from a rule or a decomposition.
void require_differentiable(const Node& node, const Dependence& is_active);

// The node as messages name it.
std::string describe(const Node& node);

}  // namespace tenon::compiler
