#include "compiler/ops/transform_rules.h"

#include <algorithm>

#include "compiler/ops/control.h"

namespace tenon::compiler {

Value Reapplication::apply(const Values& others, const Attributes& changed) const {
  Attributes merged = attributes;
  for (const Attribute& attribute : changed) {
    *std::ranges::find(merged, attribute.name, &Attribute::name) = attribute;
  }
  return builder.apply(op, others, merged);
}

Value Derivation::dense(size_t i) const {
  return tangents[i] ? tangents[i] : zeros_like(operands[i]);
}

Value Derivation::times(size_t i, const std::function<Value()>& slope) const {
  return tangents[i] ? tangents[i] * slope() : Value();
}

bool Batching::only_first() const { return batched[0] && std::ranges::count(batched, true) == 1; }

Shape Batching::shape(size_t i) const {
  return {operands[i].shape().begin() + batched[i], operands[i].shape().end()};
}

Value Batching::lifted(size_t i) const {
  return batched[i] ? operands[i] : broadcast(operands[i], prepended(size, shape(i)));
}

Value Batching::aligned(size_t i, size_t rank) const {
  Shape padded = shape(i);
  if (!batched[i] || padded.size() == rank) return operands[i];
  padded.insert(padded.begin(), rank - padded.size(), 1);
  return reshape(operands[i], prepended(size, padded));
}

Attribute Batching::extended(const std::string& name, const Dim& first) const {
  return {name, prepended(first, attributes.dims(name))};
}

void require_cotangent(const Application& call, Value cotangent, const Shape& shape) {
  require_rank(cotangent, shape.size(), "the cotangent");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    require_equal(call, cotangent.dim(axis), shape[axis], "the cotangent has another shape");
}

Value zero_derivative(const Derivation&) { return {}; }

Value linear(const Derivation& d) {
  Values operands = d.operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (is_floating(operands[i].dtype())) operands[i] = d.dense(i);
  }
  return d.apply(operands);
}

Value bilinear(const Derivation& d) {
  const Value left = d.tangents[0] ? d.apply({d.tangents[0], d[1]}) : Value();
  return plus(left, d.tangents[1] ? d.apply({d[0], d.tangents[1]}) : Value());
}

Value by_broadcasting(const Batching& b) {
  size_t rank = 0;
  for (size_t i = 0; i < b.operands.size(); ++i) rank = std::max(rank, b.shape(i).size());
  Values operands;
  for (size_t i = 0; i < b.operands.size(); ++i) operands.push_back(b.aligned(i, rank));
  return b.apply(operands);
}

Value over_leading_axes(const Batching& b) {
  return b.only_first() ? b.apply(b.operands) : Value();
}

Value with_shifted_axes(const Batching& b) {
  Values operands;
  for (size_t i = 0; i < b.operands.size(); ++i) operands.push_back(b.lifted(i));
  if (b.attributes.has("axis")) return b.apply(operands, {{"axis", b.attributes.dim("axis") + 1}});
  Shape axes = b.attributes.dims("axes");
  for (Dim& axis : axes) axis += 1;
  return b.apply(operands, {{"axes", axes}});
}

Values with_merged_batches(const Batching& b) {
  const Dim batch = b.shape(0)[0];
  Values operands;
  for (size_t i = 0; i < b.operands.size(); ++i) {
    Shape shape = b.shape(i);
    shape[0] = batch;
    const Value whole = broadcast(b[i], prepended(b.size, shape));
    shape[0] *= b.size;
    operands.push_back(reshape(whole, shape));
  }
  Values results = b.builder.apply_all(b.op, operands, b.attributes);
  for (Value& result : results) {
    Shape shape = result.shape();
    shape[0] = batch;
    result = reshape(result, prepended(b.size, shape));
  }
  return results;
}

Value in_turn(const Batching& b) {
  Values sequences;
  for (size_t i = 0; i < b.operands.size(); ++i) {
    if (b.batched[i]) sequences.push_back(b[i]);
  }
  return scan(b.builder, b.size, {}, sequences, false, [&](const Values& slices) {
    Values operands = b.operands;
    auto next = slices.begin();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (b.batched[i]) operands[i] = *next++;
    }
    return Values{b.apply(operands)};
  })[0];
}

Value plus(Value a, Value b) { return a && b ? a + b : a ? a : b; }
Value zeros_like(Value x) { return full(*x.builder, x.shape(), 0, x.dtype()); }
Value masked(Value condition, Value x) { return x ? select(condition, x, scalar_like(x, 0)) : x; }
Integers inverse(const Integers& permutation) {
  Integers inverted(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverted[permutation[i]] = i;
  return inverted;
}

Shape prepended(const Dim& first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Value unbroadcast(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = x.rank() - static_cast<int>(shape.size());
  Shape split;
  Integers summed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim wanted = axis < added ? Dim(1) : shape[axis - added];
    const Dim& size = x.dim(axis);
    if (wanted == size || (wanted.constant() && wanted != 1)) {
      split.push_back(size);
      continue;
    }
    summed.push_back(std::ssize(split));
    if (wanted == 1) {
      split.push_back(size);
    } else {
      // [size, 1] if the axis turns out to have been stretched, and [1, size] if not.
      split.insert(split.end(), {floor_div(size, max(wanted, 1)), wanted});
    }
  }
  if (split != x.shape()) x = reshape(x, split);
  return reshape(summed.empty() ? x : reduce_sum(x, summed), shape);
}

}  // namespace tenon::compiler
