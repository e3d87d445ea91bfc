#include <algorithm>
#include <numeric>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

template <Takes takes>
Types reduction(const Application& call) {
  Shape shape = call[0].shape();
  int64_t previous = -1;
  for (const int64_t axis : call.attributes.integers("axes")) {
    if (axis <= previous || axis >= call[0].rank())
      fail("the axes must ascend, from 0 to {}", call[0].rank() - 1);
    shape[previous = axis] = 1;
  }
  return {Tensor(common_dtype(call.operands, takes), shape)};
}

// Nothing to reduce leaves x, and a vector of sizes reduces to an expression.
template <const Operation& pairwise>
std::optional<Value> simplify_reduction(const Application& call, const Type& result) {
  const Value x = call[0];
  if (x.shape() == result.as<Tensor>().shape()) return x;
  if (x.constant() || x.rank() != 1 || !x.tensor().elements()) return std::nullopt;
  Value total = slice_axis(x, 0, 0, 1);
  for (int64_t i = 1; i < *x.dim(0).constant(); ++i) {
    total = call.builder.apply(pairwise, {total, slice_axis(x, 0, i, 1)});
  }
  return total;
}

Types position_of_extreme(const Application& call) {
  Shape shape = call[0].shape();
  Dim& reduced = shape[axis_attribute(call, call[0].rank())];
  call.builder.require(1, Relation::kLessEqual, reduced, "the axis is empty");
  reduced = 1;
  return {Tensor(abstract::int64, shape)};
}

Types running(const Application& call) {
  axis_attribute(call, call[0].rank());
  return {Tensor(common_dtype(call.operands, Takes::kNumbers), call[0].shape())};
}

Value reduce(const Operation& op, Value x, Integers axes) {
  for (int64_t& axis : axes) axis = normalise_axis(axis, x.rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return x.builder->apply(op, {x}, {{"axes", as_dims(axes)}});
}

Value along(const Operation& op, Value x, int64_t axis) {
  return x.builder->apply(op, {x}, {{"axis", Dim(normalise_axis(axis, x.rank()))}});
}

// A tie is shared equally.
Value derive_reduced_extreme(const Derivation& d) {
  const Integers axes = d.attributes.integers("axes");
  const Value wins = equal(d[0], d.result);
  return reduce_sum(masked(wins, d.tangents[0]), axes) /
         reduce_sum(convert(wins, d[0].dtype()), axes);
}

// Each slope is the product of the other factors, which at a zero cannot be had by dividing.
Value derive_product(const Derivation& d) {
  const Integers axes = d.attributes.integers("axes");
  const Value one = scalar_like(d[0], 1), is_zero = equal(d[0], scalar_like(d[0], 0));
  const Value nonzero = select(is_zero, one, d[0]);
  const Value zeros = reduce_sum(convert(is_zero, abstract::int64), axes);
  const Value at_zero = masked(equal(zeros, scalar_like(zeros, 1)), reduce_prod(nonzero, axes));
  return reduce_sum(d.tangents[0] * select(is_zero, at_zero, d.result / nonzero), axes);
}

// From the first zero on, only that zero has a slope.
Value derive_running_product(const Derivation& d) {
  const int64_t axis = d.attributes.integer("axis");
  const Value x = d[0], one = scalar_like(x, 1), is_zero = equal(x, scalar_like(x, 0));
  const Value zeros = cumsum(convert(is_zero, abstract::int64), axis);
  const Value is_first = is_zero & equal(zeros, scalar_like(zeros, 1));
  const Value relative = masked(~is_zero, d.tangents[0]) / select(is_zero, one, x);
  const Value before = cumsum(relative, axis) * d.result;
  const Value others = cumprod(select(is_first, one, x), axis);
  return before + cumsum(masked(is_first, d.tangents[0]), axis) * others;
}

}  // namespace

constinit const Operation kReduceSum{
    .word = word("reduce_sum"),
    .infer = reduction<Takes::kNumbers>,
    .simplify = simplify_reduction<kAdd>,
    .derivative = linear,
    .transpose = [](const Transposition& t) { return broadcast(t.cotangent, t.shape()); },
    .batch = with_shifted_axes,
};
constinit const Operation kReduceProd{
    .word = word("reduce_prod"),
    .infer = reduction<Takes::kNumbers>,
    .simplify = simplify_reduction<kMul>,
    .derivative = derive_product,
    .batch = with_shifted_axes,
};
constinit const Operation kReduceMax{
    .word = word("reduce_max"),
    .infer = reduction<Takes::kAny>,
    .simplify = simplify_reduction<kMax>,
    .derivative = derive_reduced_extreme,
    .batch = with_shifted_axes,
};
constinit const Operation kReduceMin{
    .word = word("reduce_min"),
    .infer = reduction<Takes::kAny>,
    .simplify = simplify_reduction<kMin>,
    .derivative = derive_reduced_extreme,
    .batch = with_shifted_axes,
};
constinit const Operation kArgmax{
    .word = word("argmax"),
    .infer = position_of_extreme,
    .batch = with_shifted_axes,
};
constinit const Operation kArgmin{
    .word = word("argmin"),
    .infer = position_of_extreme,
    .batch = with_shifted_axes,
};
constinit const Operation kCumsum{
    .word = word("cumsum"),
    .infer = running,
    .derivative = linear,
    .transpose =
        [](const Transposition& t) {
          const int64_t axis = t.attributes.integer("axis");
          return flip(cumsum(flip(t.cotangent, axis), axis), axis);
        },
    .batch = with_shifted_axes,
};
constinit const Operation kCumprod{
    .word = word("cumprod"),
    .infer = running,
    .derivative = derive_running_product,
    .batch = with_shifted_axes,
};

constinit const Operation kArgsort{
    .word = word("argsort"),
    .infer = [](const Application& call) -> Types {
      axis_attribute(call, call[0].rank());
      return {Tensor(abstract::int64, call[0].shape())};
    },
    .batch = with_shifted_axes,
};

Value reduce_sum(Value x, const Integers& axes) { return reduce(kReduceSum, x, axes); }
Value reduce_prod(Value x, const Integers& axes) { return reduce(kReduceProd, x, axes); }
Value reduce_max(Value x, const Integers& axes) { return reduce(kReduceMax, x, axes); }
Value reduce_min(Value x, const Integers& axes) { return reduce(kReduceMin, x, axes); }

Value reduce_mean(Value x, const Integers& axes) {
  const Value sum = reduce_sum(widened(x), axes);
  Dim count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (sum.dim(axis) != x.dim(axis)) count *= x.dim(axis);
  }
  return convert(sum / convert(size(*x.builder, count), sum.dtype()), x.dtype());
}

Value argmax(Value x, int64_t axis) { return along(kArgmax, x, axis); }
Value argmin(Value x, int64_t axis) { return along(kArgmin, x, axis); }
Value cumsum(Value x, int64_t axis) { return along(kCumsum, x, axis); }
Value cumprod(Value x, int64_t axis) { return along(kCumprod, x, axis); }

Value argsort(Value x, int64_t axis, bool descending) {
  return x.builder->apply(
      kArgsort, {x},
      {{"axis", Dim(normalise_axis(axis, x.rank()))}, {"descending", Dim(descending)}});
}

}  // namespace tenon::compiler
