// Random numbers. Each is a hash of the seed, the number of the draw and its own position, so every
// backend gives the same ones, and rolling a session back repeats them.
#include <cmath>
#include <numbers>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

Value bit_pattern(Builder& builder, uint64_t bits) {
  return builder.constant(Constant::copy_of(abstract::int64, {}, &bits));
}

// A shift that brings zeros in. The words are i64, which backends support better than u64.
Value upper_bits(Value word, int shift) {
  return shift_right(word, scalar_like(word, shift)) &
         bit_pattern(*word.builder, UINT64_MAX >> shift);
}

// The output of the SplitMix64 generator at these positions after `state`.
Value split_mix(Value state, Value position) {
  Builder& builder = *state.builder;
  Value z = state + (position + 1) * bit_pattern(builder, 0x9e3779b97f4a7c15);
  z = (z ^ upper_bits(z, 30)) * bit_pattern(builder, 0xbf58476d1ce4e5b9);
  z = (z ^ upper_bits(z, 27)) * bit_pattern(builder, 0x94d049bb133111eb);
  return z ^ upper_bits(z, 31);
}

// Numbers in [0, 1), in float32 or wider, which `dtype` holds exactly and so cannot round to 1.
Value unit_numbers(const Node& node, const Shape& shape, DType dtype) {
  if (!is_floating(dtype)) fail("draws floats, not {}", name(dtype));
  const bool wide = dtype == abstract::float64;
  const int digits = wide ? 53 : dtype.bits == 32 ? 24 : dtype == abstract::float16 ? 11 : 8;
  const Value key = split_mix(bit_pattern(node.builder, node.seed()), node.next_draw());
  const Value words = split_mix(key, iota(node.builder, element_count(shape)));
  const Value whole = convert(upper_bits(words, 64 - digits), wide ? dtype : abstract::float32);
  return reshape(whole * std::ldexp(1, -digits), shape);
}

Value uniform_numbers(const Node& node, const Shape& shape, DType dtype) {
  const double low = node.real("low", 0), high = node.real("high", 1);
  return convert(unit_numbers(node, shape, dtype) * (high - low) + low, dtype);
}

// The Box-Muller transform.
Value normal_numbers(const Node& node, const Shape& shape, DType dtype) {
  const DType wide = is_floating(dtype) && dtype.bits < 32 ? abstract::float32 : dtype;
  const Value radius = sqrt(-2 * log(1 - unit_numbers(node, shape, wide)));
  const Value normal = radius * cos(2 * std::numbers::pi * unit_numbers(node, shape, wide));
  return convert(normal * node.real("scale", 1) + node.real("mean", 0), dtype);
}

using Distribution = Value (*)(const Node&, const Shape&, DType);

template <Distribution draw>
Value drawn_with_shape(const Node& node) {
  return draw(node, as_dims(node.integers("shape")), node.dtype("dtype", abstract::float32));
}

template <Distribution draw>
Value drawn_like_input(const Node& node) {
  return draw(node, node[0].shape(), node.dtype("dtype", node[0].dtype()));
}

Value bernoulli(const Node& node) {
  const Value chance = widened(node[0]);
  return convert(less(unit_numbers(node, chance.shape(), chance.dtype()), chance),
                 node.dtype("dtype", node[0].dtype()));
}

// A sample's class is the number of running totals that a uniform number has reached.
Value multinomial(const Node& node) {
  require_rank(node[0], 2, "the input");
  const Value totals = unsqueeze(cumsum(softmax(widened(node[0]), 1), 1), {1});
  const Shape shape{totals.dim(0), node.integer("sample_size", 1), 1};
  const Value drawn = unit_numbers(node, shape, totals.dtype()) * reduce_max(totals, {2});
  const Value reached = reduce_sum(convert(less_equal(totals, drawn), abstract::int64), {2});
  return convert(squeeze(reached, {2}), node.dtype("dtype", abstract::int32));
}

Values dropout(const Node& node) {
  const Value x = node[0];
  if (!node.has(2) || known_scalar(node[2]) == 0) {
    return {x, full(node.builder, x.shape(), 1, node.opset < 10 ? x.dtype() : abstract::boolean)};
  }
  const Value wide = widened(x), zero = scalar_like(wide, 0);
  const Value asked = node.has(1) ? convert(node[1], wide.dtype()) : scalar_like(wide, 0.5);
  const Value ratio = select(reshape(node[2], {}), reshape(asked, {}), zero);
  const Value kept = less_equal(ratio, unit_numbers(node, x.shape(), wide.dtype()));
  return {convert(select(kept, wide / (1 - ratio), zero), x.dtype()), kept};
}

constexpr Operator kRandom[] = {
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", drawn_with_shape<normal_numbers>},
    {"RandomNormalLike", drawn_like_input<normal_numbers>},
    {"RandomUniform", drawn_with_shape<uniform_numbers>},
    {"RandomUniformLike", drawn_like_input<uniform_numbers>},
};

}  // namespace

Family random_operators() { return kRandom; }

}  // namespace tenon::formats::onnx
