// Transforms of functions that are being built. Each calls its function once, to record it, and
// then adds the transformed computation to the builder, so they nest in any order. A function may
// use any value in scope, and may read and write refs: its writes happen once.
//
// stop_gradient, custom derivatives and sums across a named axis are in compiler/ops/directives.h.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ops/directives.h"

namespace tenon::compiler {

// In the derivatives, a primal is a tensor or a ref; a ref is differentiated with respect to what
// it holds on entry. An empty Value given as a tangent or a cotangent means zero. Those returned
// are never empty: what is not floating-point gets zeros.

struct Jvp {
  Values results;
  Values tangents;
};
Jvp jvp(Builder& builder, const Builder::Body& function, const Values& primals,
        const Values& tangents);

struct Vjp {
  Values results;
  // From a cotangent for each result to one for each primal. It may be called many times.
  std::function<Values(const Values& cotangents)> pullback;
};
Vjp vjp(Builder& builder, const Builder::Body& function, const Values& primals);

// The first result must be a floating-point scalar; any others are passed along. `grad` is the
// same without the results.
struct ValueAndGrad {
  Values results;
  Values gradients;
};
ValueAndGrad value_and_grad(Builder& builder, const Builder::Body& function, const Values& primals);

struct BatchAxis {
  std::string name;         // For axis_sum and axis_index.
  std::optional<Dim> size;  // Needed only if no argument is mapped.
};
// Maps the function over one axis of each argument, tensor or ref, that has one in `axes`. Every
// result has the batch as its first axis.
Values vmap(Builder& builder, const Builder::Body& function, const Values& arguments,
            const std::vector<std::optional<int64_t>>& axes, const BatchAxis& batch = {});

// The pure program that takes each ref as a tensor. After its outputs come the final contents of
// the refs that it may write, in the order and under the names of the inputs.
Program discharge(const Program& program, const Environment& environment);

}  // namespace tenon::compiler
