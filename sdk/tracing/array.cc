#include "compiler/ops/ops.h"
#include "sdk/tracing/subscripts.h"

namespace tenon {

using internal::Trace;
using internal::traced;

namespace {

compiler::Subscript subscript_of(Trace& trace, const Index& index) {
  if (const auto* position = std::get_if<Dim>(&index.choice)) return *position;
  if (const auto* slice = std::get_if<Slice>(&index.choice)) {
    return compiler::Range{slice->start, slice->stop, slice->step};
  }
  if (std::holds_alternative<Ellipsis>(index.choice)) return compiler::Ellipsis();
  if (std::holds_alternative<NewAxis>(index.choice)) return compiler::NewAxis();
  return trace.value(std::get<Array>(index.choice));
}

}  // namespace

compiler::Subscripts internal::subscripts_of(Trace& trace, const Indices& indices) {
  compiler::Subscripts subscripts;
  for (const Index& index : indices) subscripts.push_back(subscript_of(trace, index));
  return subscripts;
}

Array::Array(const Tensor& tensor)
    : Array(traced([&](Trace& trace) {
        return trace.array(trace.builder().constant(internal::constant_of(tensor)));
      })) {}

DType Array::dtype() const {
  return traced([&](Trace& trace) { return trace.value(*this).dtype(); });
}

Shape Array::shape() const {
  return traced([&](Trace& trace) { return trace.value(*this).shape(); });
}

Dim Array::dim(int64_t axis) const {
  return traced([&](Trace& trace) { return trace.value(*this).dim(axis); });
}

Array Array::operator[](const Index& index) const { return (*this)[Indices{index}]; }

Array Array::operator[](const Indices& indices) const {
  return traced([&](Trace& trace) {
    return trace.array(index(trace.value(*this), internal::subscripts_of(trace, indices)));
  });
}

int64_t value_of(const Dim& size) {
  if (size.constant()) return *size.constant();
  return traced([&](Trace& trace) { return trace.value_of(size); });
}

Dim as_size(const Array& scalar) {
  return traced([&](Trace& trace) {
    const compiler::Value value = trace.value(scalar);
    if (value.rank() != 0) compiler::fail("a size must be a scalar, not {}", value.type().str());
    return as_sizes(value).at(0);
  });
}

}  // namespace tenon
