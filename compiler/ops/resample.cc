// Weighted sums of positions along an axis: resizing, and sampling between pixels.
#include "compiler/ops/images.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

Types infer_resample(const Application& call) {
  const Value x = call[0], indices = call[1], weights = call[2];
  const DType dtype = common_dtype(Values{x, weights}, Takes::kFloats);
  if (indices.dtype() != abstract::int64) {
    fail("the indices must be i64, not {}", name(indices.dtype()));
  }
  require_rank(indices, 2, "the indices");
  require_rank(weights, 2, "the weights");
  for (const int axis : {0, 1}) {
    require_equal(call, weights.dim(axis), indices.dim(axis), "each index needs one weight");
  }
  Shape shape = x.shape();
  shape[axis_attribute(call, x.rank())] = indices.dim(0);
  return {Tensor(dtype, shape)};
}

// An index outside the axis reads a zero that is put after it.
Value decompose_resample(const Application& call) {
  constexpr int64_t kMostUnrolledTerms = 4;
  const int64_t axis = call.attributes.integer("axis");
  const Value x = widened(call[0]), zero = scalar_like(x, 0), end = size(call.builder, x.dim(axis));
  Shape added(x.rank(), 0);
  added[axis] = 1;
  const Value extended = pad(x, zero, Shape(x.rank(), 0), added);
  const Value is_inside = less_equal(scalar_like(end, 0), call[1]) & less(call[1], end);
  const Value indices = select(is_inside, call[1], end);
  const Value weights = select(is_inside, widened(call[2]), zero);

  const auto terms = [&](const Dim& first, const Dim& count) {
    Shape aligned{indices.dim(0), count};
    aligned.resize(x.rank() + 1 - axis, 1);
    return gather(extended, {slice_axis(indices, 1, first, count)}, axis) *
           reshape(slice_axis(weights, 1, first, count), aligned);
  };
  const int64_t count = indices.dim(1).constant().value_or(0);
  Value total;
  if (count == 0 || count > kMostUnrolledTerms) {
    total = reduce_sum(terms(0, indices.dim(1)), {axis + 1});
  } else {
    // Term by term, which backends fuse into one pass.
    total = terms(0, 1);
    for (int64_t i = 1; i < count; ++i) total = total + terms(i, 1);
  }
  return convert(squeeze(total, {axis + 1}), call[0].dtype());
}

}  // namespace

constinit const Operation kResample{
    .word = word("resample"),
    .infer = infer_resample,
    .decompose = decompose_resample,
};

Value resample(Value x, Value indices, Value weights, int64_t axis) {
  return x.builder->apply(kResample, {x, indices, weights},
                          {{"axis", Dim(normalise_axis(axis, x.rank()))}});
}

}  // namespace tenon::compiler
