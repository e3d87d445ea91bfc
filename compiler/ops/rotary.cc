#include "compiler/ops/rotary.h"

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

Types infer_rotary(const Application& call) {
  const Value x = call[0];
  require_least_rank(x, 1, "x");
  require_equal(call, mod(x.dim(-1), 2), 0, "the last axis must have whole pairs");
  Shape pairs = x.shape();
  pairs.back() = floor_div(pairs.back(), 2);
  for (const Value& factors : {call[1], call[2]}) {
    require_rank(factors, x.rank(), "the cosines and the sines");
    require_broadcasts(call.builder, factors.shape(), pairs);
  }
  return {Tensor(common_dtype(call.operands, Takes::kFloats), x.shape())};
}

Value decompose_rotary(const Application& call) {
  const Value x = widened(call[0]), cosines = widened(call[1]), sines = widened(call[2]);
  const bool interleaved = call.attributes.integer("interleaved") != 0;
  const int last = x.rank() - 1;
  const Dim pairs = floor_div(x.dim(last), 2), step = interleaved ? 2 : 1;
  const Value a = slice_axis(x, last, 0, pairs, step);
  const Value b = slice_axis(x, last, interleaved ? 1 : pairs, pairs, step);
  const Value first = a * cosines - b * sines, second = a * sines + b * cosines;
  const Value turned =
      interleaved ? concat({unsqueeze(first, {last + 1}), unsqueeze(second, {last + 1})}, last + 1)
                  : concat({first, second}, last);
  return convert(reshape(turned, x.shape()), call[0].dtype());
}

// The transpose of a turn is the turn back.
Values pull_back_rotary(const Pullback& p) {
  if (p.wanted[1] || p.wanted[2]) return {};
  return {p.apply({p.cotangent, p[1], -p[2]}), {}, {}};
}

}  // namespace

constinit const Operation kRotary{
    .word = word("rotary"),
    .infer = infer_rotary,
    .decompose = decompose_rotary,
    .pullback = pull_back_rotary,
    .batch =
        [](const Batching& b) {
          const auto factors = [&](size_t i) { return b.batched[i] ? b[i] : unsqueeze(b[i], {0}); };
          return b.apply({b.lifted(0), factors(1), factors(2)});
        },
};

Value rotary(Value x, Value cosines, Value sines, bool interleaved) {
  return x.builder->apply(kRotary, {x, cosines, sines}, {{"interleaved", Dim(interleaved)}});
}

}  // namespace tenon::compiler
