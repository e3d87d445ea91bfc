#include "compiler/ops/rules.h"

#include <numeric>

namespace tenon::compiler {

DType common_dtype(std::span<const Value> operands, Takes takes) {
  if (operands.empty()) fail("needs at least one operand");
  const DType dtype = operands[0].dtype();
  for (const Value& operand : operands) {
    if (operand.dtype() == dtype) continue;
    fail("cannot mix {} with {}; convert one of them", name(dtype), name(operand.dtype()));
  }
  const auto expect = [&](Takes kind, bool holds, std::string_view wanted) {
    if (takes == kind && !holds) fail("takes {}, not {}", wanted, name(dtype));
  };
  expect(Takes::kNumbers, dtype != abstract::boolean, "numbers");
  expect(Takes::kFloats, is_floating(dtype), "floating-point numbers");
  expect(Takes::kIntegers, is_integer(dtype), "integers");
  expect(Takes::kBits, !is_floating(dtype), "integers or bool");
  return dtype;
}

void require_rank(Value x, int rank, std::string_view what) {
  if (x.rank() != rank) fail("{} must have rank {}, but is {}", what, rank, x.tensor().str());
}

void require_least_rank(Value x, int rank, std::string_view what) {
  if (x.rank() < rank)
    fail("{} must have rank {} or more, but is {}", what, rank, x.tensor().str());
}

void require_equal(const Application& call, const Dim& a, const Dim& b, std::string_view what) {
  call.builder.require(a, Relation::kEqual, b, what);
}

void require_broadcasts(Builder& builder, const Shape& from, const Shape& to) {
  const auto what = [&] { return fmt::format("cannot broadcast {} to {}", str(from), str(to)); };
  if (from.size() > to.size()) fail("{}", what());
  for (int axis = 1; axis <= std::ssize(from); ++axis) {
    const Dim &source = from.end()[-axis], &target = to.end()[-axis];
    if (source != target && source != 1)
      builder.require(source, Relation::kBroadcasts, target, what());
  }
}

Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b) {
  const bool a_is_longer = a.size() >= b.size();
  Shape shape = a_is_longer ? a : b;
  const Shape& shorter = a_is_longer ? b : a;
  for (int axis = 1; axis <= std::ssize(shorter); ++axis) {
    Dim& dim = shape.end()[-axis];
    const Dim& other = shorter.end()[-axis];
    if (dim.constant() && other.constant() && dim != other && dim != 1 && other != 1) {
      fail("cannot broadcast {} with {}; {} and {} must be equal, or one of them 1", str(a), str(b),
           a.end()[-axis].str(), b.end()[-axis].str());
    }
    dim = broadcast(dim, other);
  }
  require_broadcasts(builder, a, shape);
  require_broadcasts(builder, b, shape);
  return shape;
}

int64_t normalise_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t axis_attribute(const Application& call, int64_t rank) {
  const int64_t axis = call.attributes.integer("axis");
  if (axis < 0 || axis >= rank) fail("axis {} is not from 0 to {}", axis, rank - 1);
  return axis;
}

const Shape& axes_attribute(const Application& call, std::string_view name, size_t count) {
  const Shape& values = call.attributes.dims(name);
  if (values.size() != count) fail("{} must have {} entries, but is {}", name, count, str(values));
  return values;
}

const Shape& shape_attribute(const Application& call) {
  const Shape& shape = call.attributes.dims("shape");
  for (const Dim& dim : shape)
    call.builder.require(0, Relation::kLessEqual, dim, "a size is negative");
  return shape;
}

Value widened(Value x) {
  return is_floating(x.dtype()) && x.dtype().bits < 32 ? convert(x, abstract::float32) : x;
}

Integers range(int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Dim is_negative(const Dim& x) {
  if (proves_less_equal(0, x)) return 0;
  if (proves_less_equal(x, -1)) return 1;
  // Exporters write the least int64 for "from the start", and it cannot be negated.
  return proves_less_equal(-INT64_MAX, x) ? min(max(-x, 0), 1) : -max(min(x, 0), -1);
}

}  // namespace tenon::compiler
