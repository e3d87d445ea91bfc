#include "tenon/sdk/transforms.h"

#include "compiler/ops/ops.h"
#include "compiler/transforms/transforms.h"
#include "sdk/tracing/trace.h"
#include "tenon/abstract/queries.h"

namespace tenon::detail {
namespace {

using compiler::Values;
using internal::Trace;
using internal::traced;

// A number that is differentiated is a float, even if it is written as 3.
Values primals_of(Trace& trace, const Arrays& arrays) {
  Values values;
  for (const Array& x : arrays) values.push_back(trace.value_like(x, abstract::float32));
  return values;
}

// A tangent or a cotangent for each of `like`. A number fills its whole shape.
Values directions_of(Trace& trace, const Arrays& arrays, const Values& like) {
  if (arrays.size() != like.size()) {
    compiler::fail("{} tangents or cotangents are needed, but {} were given", like.size(),
                   arrays.size());
  }
  Values values;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const abstract::Tensor type = abstract::tensor_of(like[i].type());
    const compiler::Value value = trace.value_like(arrays[i], type.dtype());
    values.push_back(Trace::type_of(arrays[i]).is_weak ? broadcast(value, type.shape()) : value);
  }
  return values;
}

}  // namespace

std::pair<Arrays, Arrays> jvp(const Body& function, const Arrays& primals, const Arrays& tangents) {
  return traced([&](Trace& trace) {
    const Values at = primals_of(trace, primals);
    const compiler::Jvp both = compiler::jvp(trace.builder(), trace.body(function), at,
                                             directions_of(trace, tangents, at));
    return std::pair(trace.arrays(both.results), trace.arrays(both.tangents));
  });
}

std::pair<Arrays, Body> vjp(const Body& function, const Arrays& primals) {
  return traced([&](Trace& trace) {
    const compiler::Vjp both =
        compiler::vjp(trace.builder(), trace.body(function), primals_of(trace, primals));
    const Arrays results = trace.arrays(both.results);
    const Body pullback = [both, results](const Arrays& cotangents) {
      return traced([&](Trace& later) {
        // Going through `results` refuses a pullback that has outlived its trace.
        return later.arrays(both.pullback(directions_of(later, cotangents, later.values(results))));
      });
    };
    return std::pair(results, pullback);
  });
}

std::pair<Arrays, Arrays> value_and_grad(const Body& function, const Arrays& primals) {
  return traced([&](Trace& trace) {
    const compiler::ValueAndGrad both =
        compiler::value_and_grad(trace.builder(), trace.body(function), primals_of(trace, primals));
    return std::pair(trace.arrays(both.results), trace.arrays(both.gradients));
  });
}

Arrays vmap(const Body& function, const Arrays& arguments, const VmapOptions& options) {
  return traced([&](Trace& trace) {
    return trace.arrays(compiler::vmap(trace.builder(), trace.body(function),
                                       trace.values(arguments), options.in_axes,
                                       {options.axis_name, options.axis_size}));
  });
}

Arrays remat(const Body& function, const Arrays& arguments) {
  Arrays results;
  traced([&](Trace& trace) {
    compiler::remat(trace.builder(), [&] { results = function(arguments); });
  });
  return results;
}

Arrays custom_derivative(const Body& function, const Arrays& arguments, bool is_reverse,
                         const Rule& rule) {
  return traced([&](Trace& trace) {
    const auto flat_rule = [&](const Values& primals, const Values& results, const Values& given) {
      return directions_of(trace,
                           rule(trace.arrays(primals), trace.arrays(results), trace.arrays(given)),
                           is_reverse ? primals : results);
    };
    return trace.arrays(compiler::custom_derivative(
        trace.builder(), trace.body(function), trace.values(arguments),
        is_reverse ? compiler::Mode::kReverse : compiler::Mode::kForward, flat_rule));
  });
}

}  // namespace tenon::detail
