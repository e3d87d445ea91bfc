#include <algorithm>
#include <numbers>
#include <numeric>
#include <utility>

#include "compiler/ops/control.h"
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
  const bool is_known = x.tensor().elements() || x.presumed();
  if (x.constant() || x.rank() != 1 || !is_known) return std::nullopt;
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
  const Value sum = reduce_sum(masked(wins, widened(d.tangents[0])), axes);
  return convert(sum / reduce_sum(convert(wins, sum.dtype()), axes), d[0].dtype());
}

// x moved up an axis, with ones in the places that it leaves.
Value shifted_in_ones(Value x, int64_t axis, int64_t distance) {
  Shape low(x.rank(), 0);
  low[axis] = distance;
  return slice_axis(pad(x, scalar_like(x, 1), low, Shape(x.rank(), 0)), axis, 0, x.dim(axis));
}

// Each slope is the product of the factors before and of those after. Dividing the result by the
// factor would fail at a zero, and any guard against that is wrong at some higher order.
Value derive_product(const Derivation& d) {
  const Integers axes = d.attributes.integers("axes");
  Value x = widened(d[0]), tangent = widened(d.tangents[0]);
  for (const int64_t axis : axes) {
    const auto product_before = [&](Value row) {
      return shifted_in_ones(cumprod(row, axis), axis, 1);
    };
    const Value slopes = product_before(x) * flip(product_before(flip(x, axis)), axis);
    tangent = reduce_sum(tangent * slopes, {axis});
    x = reduce_prod(x, {axis});
  }
  return convert(tangent, d[0].dtype());
}

// At least the base-2 logarithm of a length. Rounding may add a round, which changes nothing.
Dim doubling_rounds(Builder& builder, const Dim& length) {
  const Value logarithm = log(size(builder, length + 1, abstract::float32)) / std::numbers::ln2;
  return max(as_sizes(convert(logarithm + 1.001, abstract::int64))[0], 0);
}

// In each round an element takes in the one that lies twice as far back as before. That needs only
// multiplications, whose derivatives are exact at every order, whatever zeros there are.
Value running_product_by_doubling(const Application& call) {
  Builder& builder = call.builder;
  const int64_t axis = call.attributes.integer("axis");
  const Dim length = call[0].dim(axis);
  Value x = widened(call[0]);
  if (length.constant()) {
    for (uint64_t distance = 1; std::cmp_less(distance, *length.constant()); distance *= 2) {
      x = x * shifted_in_ones(x, axis, static_cast<int64_t>(distance));
    }
    return convert(x, call[0].dtype());
  }
  Shape column(x.rank() - axis, 1);
  column[0] = length;
  const auto double_reach = [&](const Values& carried) -> Values {
    const Value products = carried[0], distance = carried[1], zero = scalar_like(distance, 0);
    const Value sources = iota(builder, length) - distance;
    const Value earlier = gather(products, {maximum(sources, zero)}, axis);
    const Value is_at_start = reshape(less(sources, zero), column);
    return {products * select(is_at_start, scalar_like(x, 1), earlier), distance * 2};
  };
  x = scan(builder, doubling_rounds(builder, length), {x, size(builder, 1)}, {}, false,
           double_reach)[0];
  return convert(x, call[0].dtype());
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
    .differentiable_form = running_product_by_doubling,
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
