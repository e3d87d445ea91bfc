#include <algorithm>
#include <numeric>

#include "compiler/ops/rules.h"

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

}  // namespace

constinit const Operation kReduceSum{.word = word("reduce_sum"),
                                     .infer = reduction<Takes::kNumbers>,
                                     .simplify = simplify_reduction<kAdd>};
constinit const Operation kReduceProd{.word = word("reduce_prod"),
                                      .infer = reduction<Takes::kNumbers>,
                                      .simplify = simplify_reduction<kMul>};
constinit const Operation kReduceMax{.word = word("reduce_max"),
                                     .infer = reduction<Takes::kAny>,
                                     .simplify = simplify_reduction<kMax>};
constinit const Operation kReduceMin{.word = word("reduce_min"),
                                     .infer = reduction<Takes::kAny>,
                                     .simplify = simplify_reduction<kMin>};
constinit const Operation kArgmax{.word = word("argmax"), .infer = position_of_extreme};
constinit const Operation kArgmin{.word = word("argmin"), .infer = position_of_extreme};
constinit const Operation kCumsum{.word = word("cumsum"), .infer = running};
constinit const Operation kCumprod{.word = word("cumprod"), .infer = running};

constinit const Operation kArgsort{
    .word = word("argsort"),
    .infer = [](const Application& call) -> Types {
      axis_attribute(call, call[0].rank());
      return {Tensor(abstract::int64, call[0].shape())};
    },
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
