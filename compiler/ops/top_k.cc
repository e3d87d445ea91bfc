// The greatest or least elements along an axis, with their positions.
#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

Types infer_top_k(const Application& call) {
  Shape shape = call[0].shape();
  Dim& length = shape[axis_attribute(call, call[0].rank())];
  const Dim& k = call.attributes.dim("k");
  call.builder.require(0, Relation::kLessEqual, k, "k is negative");
  call.builder.require(k, Relation::kLessEqual, length, "k is more than the axis holds");
  length = k;
  return {Tensor(call[0].dtype(), shape), Tensor(abstract::int64, shape)};
}

Values decompose_top_k(const Application& call) {
  const Value x = call[0];
  const int64_t axis = call.attributes.integer("axis");
  const Value order = argsort(x, axis, call.attributes.integer("largest"));
  const Value chosen = slice_axis(order, axis, 0, call.attributes.dim("k"));
  Values indices;
  for (int i = 0; i < x.rank(); ++i) {
    Shape along(x.rank(), 1);
    along[i] = x.dim(i);
    indices.push_back(i == axis ? chosen : reshape(iota(call.builder, x.dim(i)), along));
  }
  return {gather(x, indices, 0), chosen};
}

}  // namespace

constinit const Operation kTopK{
    .word = word("top_k"),
    .infer = infer_top_k,
    .decompose = decompose_top_k,
};

Values top_k(Value x, const Dim& k, int64_t axis, bool largest) {
  return x.builder->apply_all(
      kTopK, {x},
      {{"k", k}, {"axis", Dim(normalise_axis(axis, x.rank()))}, {"largest", Dim(largest)}});
}

}  // namespace tenon::compiler
