#include "tenon/sdk/control.h"

#include "compiler/ops/control.h"
#include "compiler/ops/ops.h"
#include "compiler/transforms/discharge.h"
#include "sdk/tracing/trace.h"

namespace tenon::detail {
namespace {

using compiler::Values;
using internal::Trace;
using internal::traced;

// A number takes the dtype of the value in its place in `like`.
Values values_like(Trace& trace, const Arrays& arrays, const Values& like) {
  Values values;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const bool has_model = i < like.size() && like[i].type().is<abstract::Tensor>();
    values.push_back(has_model ? trace.value_like(arrays[i], like[i].dtype())
                               : trace.value(arrays[i]));
  }
  return values;
}

// What the body of a loop returns. A size that is written otherwise than the carried one but equals
// it in this call, as in a shift register, is taken to be that one.
Values carried_like(Trace& trace, const Arrays& arrays, const Values& carried) {
  Values values = values_like(trace, arrays, carried);
  for (size_t i = 0; i < std::min(values.size(), carried.size()); ++i) {
    if (!values[i].type().is<abstract::Tensor>() || !carried[i].type().is<abstract::Tensor>())
      continue;
    if (values[i].rank() != carried[i].rank()) continue;
    Shape shape = values[i].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (trace.presume_zero(shape[axis] - carried[i].dim(axis)))
        shape[axis] = carried[i].dim(axis);
    }
    values[i] = with_shape(values[i], shape);
  }
  return values;
}

compiler::Value only(Trace& trace, const Arrays& arrays) {
  if (arrays.size() != 1) compiler::fail("while_loop: the condition must return one bool scalar");
  return trace.value(arrays[0]);
}

}  // namespace

Arrays cond(const Array& predicate, const Body& then, const Body& otherwise) {
  return traced([&](Trace& trace) {
    const compiler::Value chosen = trace.value(predicate);
    // Only `otherwise` would be built, but callers take the tree of the results from `then`.
    if (known_scalar(chosen) == 0.0) trace.builder().region({}, trace.body(then));
    Values first;
    return trace.arrays(compiler::cond(
        chosen, [&] { return first = trace.values(then({})); },
        [&] { return values_like(trace, otherwise({}), first); }));
  });
}

Arrays while_loop(const Body& condition, const Body& body, const Arrays& initial) {
  return traced([&](Trace& trace) {
    const Values start = trace.values(initial);
    const auto step = [&](const Values& carried) {
      Values next = carried_like(trace, body(trace.arrays(carried)), carried);
      if (next.size() != carried.size()) {
        compiler::fail("while_loop: the body takes {} values, but returns {}", carried.size(),
                       next.size());
      }
      next.insert(next.begin(), only(trace, condition(trace.arrays(next))));
      return next;
    };
    return trace.arrays(
        compiler::while_loop(only(trace, condition(trace.arrays(start))), start, step));
  });
}

Arrays scan(const Body& body, const Arrays& initial, const Arrays& sequences,
            const std::optional<Dim>& length, bool reverse) {
  return traced([&](Trace& trace) {
    const Values start = trace.values(initial), over = trace.values(sequences);
    if (!length && over.empty()) compiler::fail("scan: give it sequences, or a length");
    const auto step = [&](const Values& given) {
      return carried_like(trace, body(trace.arrays(given)),
                          {given.begin(), given.begin() + std::ssize(start)});
    };
    return trace.arrays(compiler::scan(trace.builder(), length ? *length : over[0].dim(0), start,
                                       over, reverse, step));
  });
}

}  // namespace tenon::detail
