// Scaled dot-product attention.
#include <cmath>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

Types infer_attention(const Application& call) {
  for (const Value& operand : call.operands) require_rank(operand, 4, "each operand");
  const Value query = call[0], key = call[1], value = call[2];
  require_equal(call, query.dim(0), key.dim(0), "the query and the key differ in batch size");
  require_equal(call, query.dim(3), key.dim(3), "the query and the key differ in head size");
  for (const int axis : {0, 1, 2}) {
    require_equal(call, key.dim(axis), value.dim(axis), "the key and the value differ in shape");
  }
  require_equal(call, mod(query.dim(1), key.dim(1)), 0,
                "the key's heads do not divide the query's");
  Shape shape = query.shape();
  shape[3] = key.dim(2);
  if (call.operands.size() > 3) require_broadcasts(call.builder, call[3].shape(), shape);
  shape[3] = value.dim(3);
  return {Tensor(common_dtype(call.operands, Takes::kFloats), shape)};
}

Value decompose_attention(const Application& call) {
  const Value query = widened(call[0]), key = widened(call[1]), value = widened(call[2]);
  const Dim &batch = query.dim(0), &heads = query.dim(1), &rows = query.dim(2),
            &columns = key.dim(2);
  // The heads that share a key are stacked as further rows.
  const auto grouped = [&](Value x) {
    return reshape(x, {batch, key.dim(1), floor_div(heads, key.dim(1)) * rows, x.dim(3)});
  };
  Value scores =
      matmul(grouped(query), transpose(key, {0, 1, 3, 2})) * call.attributes.real("scale");
  scores = reshape(scores, {batch, heads, rows, columns});
  if (call.operands.size() > 3) scores = scores + widened(call[3]);
  if (call.attributes.integer("causal")) {
    const Value last =
        unsqueeze(iota(call.builder, rows), {1}) + size(call.builder, columns - rows);
    scores = select(less_equal(iota(call.builder, columns), last), scores,
                    scalar_like(scores, -INFINITY));
  }
  const Value mixed = matmul(grouped(softmax(scores, 3)), value);
  return convert(reshape(mixed, {batch, heads, rows, value.dim(3)}), call[0].dtype());
}

Value batch_attention(const Batching& b) {
  const Dim batch = b.shape(0)[0];
  Values operands;
  for (size_t i = 0; i < b.operands.size(); ++i) {
    Shape shape = b.shape(i);
    shape[0] = batch;
    const Value whole = broadcast(b[i], prepended(b.size, shape));
    shape[0] *= b.size;
    operands.push_back(reshape(whole, shape));
  }
  const Value merged = b.apply(operands);
  return reshape(merged, {b.size, batch, merged.dim(1), merged.dim(2), merged.dim(3)});
}

}  // namespace

constinit const Operation kAttention{
    .word = word("attention"),
    .infer = infer_attention,
    .decompose = decompose_attention,
    .batch = batch_attention,
};

Value attention(Value query, Value key, Value value, Value mask, double scale, bool causal) {
  Values operands{query, key, value};
  if (mask) operands.push_back(mask.rank() < 4 ? unsqueeze(mask, range(4 - mask.rank())) : mask);
  return query.builder->apply(kAttention, operands, {{"scale", scale}, {"causal", Dim(causal)}});
}

}  // namespace tenon::compiler
