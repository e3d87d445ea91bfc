// Normalisation over groups of channels. With a group for each channel, it is instance norm.
#include "compiler/ops/images.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

Types infer_group_norm(const Application& call) {
  const Value x = call[0];
  require_least_rank(x, 2, "x");
  const int64_t groups = call.attributes.integer("groups");
  if (groups < 1) fail("groups must be positive, not {}", groups);
  require_equal(call, floor_div(x.dim(1), groups) * groups, x.dim(1),
                "the groups do not divide the channels");
  for (const Value& vector : {call[1], call[2]}) {
    require_rank(vector, 1, "a scale or a bias");
    require_equal(call, vector.dim(0), x.dim(1), "a scale or a bias does not fit the channels");
  }
  return {Tensor(common_dtype(call.operands, Takes::kFloats), x.shape())};
}

Value decompose_group_norm(const Application& call) {
  const Value x = widened(call[0]);
  const int64_t groups = call.attributes.integer("groups");
  const Dim length =
      floor_div(x.dim(1), groups) * element_count(Shape(x.shape().begin() + 2, x.shape().end()));
  const auto vector = [&](double value) { return full(call.builder, {length}, value, x.dtype()); };
  const Value rows = layer_norm(reshape(x, {x.dim(0), groups, length}), vector(1), vector(0),
                                call.attributes.real("epsilon"));
  Shape per_channel(x.rank() - 1, 1);
  per_channel[0] = x.dim(1);
  const Value scaled = reshape(rows, x.shape()) * reshape(widened(call[1]), per_channel);
  return convert(scaled + reshape(widened(call[2]), per_channel), call[0].dtype());
}

}  // namespace

constinit const Operation kGroupNorm{
    .word = word("group_norm"),
    .infer = infer_group_norm,
    .decompose = decompose_group_norm,
};

Value group_norm(Value x, Value scale, Value bias, int64_t groups, double epsilon) {
  return x.builder->apply(kGroupNorm, {x, scale, bias},
                          {{"groups", Dim(groups)}, {"epsilon", epsilon}});
}

}  // namespace tenon::compiler
