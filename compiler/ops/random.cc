// Threefry, from "Parallel random numbers: as easy as 1, 2, 3" by Salmon and others.
#include "compiler/ops/random.h"

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

Types infer_random_bits(const Application& call) {
  const Value key = call[0], first = call[1];
  if (key.dtype() != abstract::int32 || first.dtype() != abstract::int64)
    fail("takes i32, and then i64");
  require_rank(key, first.rank() + 1, "the key");
  require_equal(call, key.dim(-1), 2, "a key has two words");
  for (int axis = 0; axis < first.rank(); ++axis)
    require_equal(call, key.dim(axis), first.dim(axis), "each key needs one first counter");
  const int64_t words = call.attributes.integer("words");
  if (words != 1 && words != 2) fail("words must be 1 or 2, not {}", words);
  Shape shape = first.shape();
  shape.push_back(call.attributes.dim("count"));
  call.builder.require(0, Relation::kLessEqual, shape.back(), "the count is negative");
  if (words == 2) shape.push_back(2);
  return {Tensor(abstract::int32, shape)};
}

Value rotated_left(Value x, int bits) {
  const Value wrapped = shift_right(x, scalar_like(x, 32 - bits)) & scalar_like(x, (1 << bits) - 1);
  return shift_left(x, scalar_like(x, bits)) | wrapped;
}

Value decompose_random_bits(const Application& call) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  constexpr int32_t kParity = 0x1bd11bda;
  Value keys[3] = {slice_axis(call[0], -1, 0, 1), slice_axis(call[0], -1, 1, 1)};
  keys[2] = keys[0] ^ keys[1] ^ scalar_like(keys[0], kParity);
  const Value counters =
      unsqueeze(call[1], {-1}) + iota(call.builder, call.attributes.dim("count"));
  Value a = convert(shift_right(counters, scalar_like(counters, 32)), abstract::int32) + keys[0];
  Value b = convert(counters, abstract::int32) + keys[1];
  for (int injection = 1; injection <= 5; ++injection) {
    for (const int bits : kRotations[(injection - 1) % 2]) {
      a = a + b;
      b = rotated_left(b, bits) ^ a;
    }
    a = a + keys[injection % 3];
    b = b + (keys[(injection + 1) % 3] + injection);
  }
  if (call.attributes.integer("words") == 1) return a ^ b;
  return concat({unsqueeze(a, {-1}), unsqueeze(b, {-1})}, -1);
}

}  // namespace

constinit const Operation kRandomBits{
    .word = word("random_bits"),
    .infer = infer_random_bits,
    .decompose = decompose_random_bits,
    .batch =
        [](const Batching& b) {
          return b.apply({b.lifted(0), b.lifted(1)});
        },
};

Value random_bits(Value key, Value first, const Dim& count, int64_t words) {
  return key.builder->apply(kRandomBits, {key, first}, {{"count", count}, {"words", Dim(words)}});
}

}  // namespace tenon::compiler
