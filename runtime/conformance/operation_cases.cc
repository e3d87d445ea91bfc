// How to draw operands and attributes for each operation.
#include <algorithm>

#include "compiler/ops/attention.h"
#include "compiler/ops/blocks.h"
#include "compiler/ops/gradients.h"
#include "compiler/ops/images.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/pages.h"
#include "compiler/ops/quantisation.h"
#include "compiler/ops/random.h"
#include "compiler/ops/rotary.h"
#include "compiler/ops/table.h"
#include "runtime/conformance/draft.h"

namespace tenon::conformance {
namespace {

using namespace abstract;
using compiler::Value;

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

int64_t any_axis(Draft& d, Value x) {
  return d.one_in(2) ? x.rank() - 1 : d.between(0, x.rank() - 1);
}
Fill often_spiked(Draft& d) { return d.number % 3 == 1 ? Fill::kSpiked : Fill::kTame; }

Values draw_elementwise(Draft& d, const Operation& op) {
  const Shape shape = d.any_shape(d.number < 2);
  if (op.word.operands == "x") return {d.builder.apply(op, {d.input(shape, Fill::kWild)})};
  const bool counts = &op == &kPow || &op == &kShiftLeft || &op == &kShiftRight;
  const bool compares = &op == &kEqual || &op == &kLess || &op == &kLessEqual;
  const Fill left = compares && d.one_in(2) ? Fill::kTies : Fill::kWild;
  const Fill right = counts ? Fill::kSmall : &op == &kDiv || &op == &kRem ? Fill::kDivisor : left;
  const auto some = [&] { return d.one_in(2) ? shape : d.narrowed(shape); };
  Values operands;
  if (&op == &kSelect) operands.push_back(d.input(some(), Fill::kTame, boolean));
  operands.push_back(d.input(some(), left));
  operands.push_back(d.number > 1 && d.one_in(12) ? operands.back() : d.weights(some(), right));
  return {d.builder.apply(op, operands)};
}

Values draw_conversion(Draft& d, const Operation& op) {
  std::vector<DType> targets{int32, float16, float32, int64, boolean, bfloat16, uint8, float64};
  targets.insert(targets.end(), all_dtypes().begin(), all_dtypes().end());
  // Not every byte is a bool, and a narrower type has spare bits.
  std::erase_if(targets, [&](DType to) {
    return to == d.dtype || (&op == &kBitcast && (to.bits != d.dtype.bits || to == boolean));
  });
  const DType to =
      targets[d.number % 4 == 2 ? d.bits() % targets.size() : d.number % targets.size()];
  return {d.builder.apply(op, {d.input(d.any_shape(), Fill::kWild)},
                          {{"dtype", std::string(name(to))}})};
}

Values draw_reduction(Draft& d, const Operation& op) {
  const Value x = d.input(d.any_shape(1), &op == &kReduceProd ? Fill::kNearOne : often_spiked(d));
  Integers axes = d.permutation(x.rank());
  axes.resize(d.between(1, x.rank()));
  std::ranges::sort(axes);
  return {d.builder.apply(op, {x}, {{"axes", as_dims(axes)}})};
}

Values draw_along_axis(Draft& d, const Operation& op) {
  Fill fill = often_spiked(d);
  if (op.name().starts_with("arg") && d.one_in(2)) fill = Fill::kTies;
  if (op.name().ends_with("softmax") && d.number % 6 == 5)
    fill = d.pick({Fill::kOffset, Fill::kMask});
  const Value x = d.input(d.any_shape(1), &op == &kCumprod ? Fill::kNearOne : fill);
  Attributes attributes{{"axis", Dim(any_axis(d, x))}};
  if (&op == &kArgsort) attributes.push_back({"descending", Dim(d.between(0, 1))});
  return {d.builder.apply(op, {x}, attributes)};
}

Values draw_top_k(Draft& d, const Operation&) {
  const Value x = d.input(d.any_shape(1), d.one_in(2) ? Fill::kTies : often_spiked(d));
  const int64_t axis = any_axis(d, x);
  const Dim k = min(d.size(d.between(0, d.planned(x.dim(axis)))), x.dim(axis));
  return top_k(x, k, axis, d.one_in(2));
}

Values draw_normalisation(Draft& d, const Operation& op) {
  const Value x = d.input(d.any_shape(1), d.number % 6 == 5 ? Fill::kOffset : often_spiked(d));
  Values operands{x, d.weights({x.dim(-1)})};
  if (&op == &kLayerNorm) operands.push_back(d.weights({x.dim(-1)}));
  return {d.builder.apply(op, operands, {{"epsilon", d.pick({1e-5, 0.25})}})};
}

Values draw_norm_gradient(Draft& d, const Operation&) {
  const Value x = d.input(d.any_shape(1), d.number % 6 == 5 ? Fill::kOffset : Fill::kTame);
  const Value scale = d.weights({x.dim(-1)}), cotangent = d.input(x.shape());
  const double epsilon = d.pick({1e-5, 0.25});
  return {norm_gradient(x, scale, cotangent, epsilon, d.one_in(2))};
}

Values draw_random_bits(Draft& d, const Operation&) {
  const Shape keys = d.shape(int(d.between(0, 2)), 0, 0.3);
  const Value key = d.input(joined(keys, {2})), first = d.input(keys, Fill::kWild, int64);
  const Dim count = d.size(d.between(0, 70));
  return {random_bits(key, first, count, d.between(1, 2))};
}

Values draw_group_norm(Draft& d, const Operation&) {
  const int64_t groups = d.pick({1, 2, 5}), channels = groups * d.pick({1, 3, 16});
  const Shape pixels = d.shape(int(d.between(0, 2)), 0, 0.7);
  const Fill fill = d.number % 6 == 5 ? Fill::kOffset : often_spiked(d);
  const Dim batch = d.size(d.between(1, 2));
  // A backend may have a kernel for each place of the channels in memory.
  const Value x =
      d.one_in(2) ? d.input(joined({batch, channels}, pixels), fill)
                  : move_axis(d.input(joined(joined({batch}, pixels), {channels}), fill), -1, 1);
  const Value scale = d.weights({channels}), bias = d.weights({channels});
  return {group_norm(x, scale, bias, groups, d.pick({1e-5, 0.25}))};
}

Values draw_resample(Draft& d, const Operation&) {
  const Value x = d.input(d.shape(int(d.between(1, 4)), 1, 0.8), often_spiked(d));
  const int64_t axis = any_axis(d, x);
  const Shape table{d.size(d.between(0, 20)), d.pick({1, 2, 4, 7})};
  const Value indices = d.weights(table, Fill::kIndex, int64, x.dim(axis) + 1);
  return {resample(x, indices, d.weights(table), axis)};
}

// The coordinates are a few exact values, so that no overlap lies within a rounding of the bound.
Values draw_suppress_boxes(Draft& d, const Operation&) {
  const Dim batch = d.size(d.between(1, 2)), count = d.size(d.between(0, 40));
  const Value least = d.input({batch, count, 2}, Fill::kTies);
  const Value sides = abs(d.input(least.shape(), Fill::kTies)) + 1;
  const Value scores =
      d.input({batch, d.size(d.between(1, 3)), count}, d.one_in(2) ? Fill::kTies : often_spiked(d));
  const Value least_score = scalar_like(scores, d.pick({-9, 0}));
  const Value most_overlap = scalar_like(scores, d.pick({0.0, 0.137, 0.419}));
  return {suppress_boxes(concat({least, least + sides}, 2), scores, least_score, most_overlap,
                         d.size(d.between(0, 12)))};
}

Values draw_reshape(Draft& d, const Operation&) {
  const Shape factors = d.any_shape();
  const auto grouped = [&] {
    Shape shape(d.between(!factors.empty(), 3), 1);
    for (const Dim& factor : factors) shape[d.bits() % shape.size()] *= factor;
    return shape;
  };
  const Value x = d.input(grouped(), Fill::kWild);
  return {reshape(x, grouped())};
}

Values draw_transpose(Draft& d, const Operation&) {
  const Value x = d.input(d.shape(int(d.between(2, 5))), Fill::kWild);
  return {transpose(x, d.permutation(x.rank()))};
}

Values draw_broadcast(Draft& d, const Operation&) {
  const Shape shape = d.any_shape(1);
  return {compiler::broadcast(d.input(d.narrowed(shape), Fill::kWild), shape)};
}

Values draw_slice(Draft& d, const Operation&) {
  const Shape lengths = d.any_shape(1);
  Shape shape, starts, steps;
  for (const Dim& length : lengths) {
    const Dim step = d.one_in(2) ? 1 : d.size(d.between(1, 2), 1), before = d.size(d.between(0, 2));
    const bool backwards = d.one_in(4);
    shape.push_back(before + length * step + d.between(0, 1));
    starts.push_back(backwards ? before + (length - 1) * step : before);
    steps.push_back(backwards ? -step : step);
  }
  return {slice(d.input(shape, Fill::kWild), starts, steps, lengths)};
}

Values draw_concat(Draft& d, const Operation&) {
  Values operands{d.input(d.any_shape(1), Fill::kWild)};
  const int64_t axis = any_axis(d, operands[0]);
  Shape shape = operands[0].shape();
  // A claim has bits for only 32 operands.
  for (int64_t more = d.number == 10 ? 35 : d.between(1, 3); more > 0; --more) {
    shape[axis] = d.size(d.between(0, 3));
    operands.push_back(d.weights(shape, Fill::kWild));
  }
  return {concat(operands, axis)};
}

Values draw_pad(Draft& d, const Operation&) {
  const Value x = d.input(d.shape(int(d.between(1, 4)), 0, 0.8), Fill::kWild);
  Shape low, high;
  Integers interior;
  for (int axis = 0; axis < x.rank(); ++axis) {
    low.push_back(d.size(d.between(0, 2)));
    high.push_back(d.size(d.between(0, 2)));
    interior.push_back(d.pick({0, 0, 0, 1, 2}));
  }
  return {pad(x, d.weights({}, Fill::kWild), low, high, interior)};
}

Values draw_sizes(Draft& d, const Operation& op) {
  if (is_floating(d.dtype) || (&op == &kIota && d.dtype != int64)) fail("not this dtype");
  // A constant would be folded, so these need a symbol.
  const Dim length = d.shape(1)[0];
  if (&op == &kIota) return {iota(d.builder, length)};
  if (d.dtype == boolean) return {size(d.builder, min(length, 1), d.dtype)};
  return {sizes(d.builder, {length, 1, min(length, 1)}, d.dtype)};
}

Values draw_indexing(Draft& d, const Operation& op) {
  const std::string combine = d.pick({"replace", "replace", "add", "add", "mul", "max", "min"});
  const Fill fill = &op == &kGather || combine == "replace" ? Fill::kWild
                    : combine == "mul"                      ? Fill::kNearOne
                                                            : often_spiked(d);
  const Value x = d.input(d.shape(int(d.between(1, 4)), 1, 0.7), fill);
  const int64_t count =
      &op == &kStore && d.one_in(2) ? 0 : d.between(1, d.one_in(2) ? 1 : x.rank());
  const int64_t axis = count == 0 ? 0 : d.between(0, x.rank() - count);
  const Shape picked = count == 0 ? Shape() : d.shape(int(d.between(0, 2)), 0, 0.4);
  Values operands{x};
  for (int64_t i = 0; i < count; ++i) {
    const DType dtype = d.pick({int64, int64, int32});
    operands.push_back(
        d.weights(i == 0 ? picked : d.narrowed(picked), Fill::kIndex, dtype, x.dim(axis + i)));
  }
  if (&op == &kGather) return {d.builder.apply(op, operands, {{"axis", Dim(axis)}})};
  Shape updates = x.shape();
  updates.insert(updates.erase(updates.begin() + axis, updates.begin() + axis + count),
                 picked.begin(), picked.end());
  operands.insert(operands.begin() + 1,
                  d.weights(d.one_in(3) ? d.narrowed(updates) : updates, fill));
  return d.builder.apply_all(op, operands, {{"axis", Dim(axis)}, {"combine", combine}});
}

Values draw_plain(Draft& d, const Operation& op) {
  return {d.builder.apply(op, {d.input(d.any_shape(1), Fill::kWild)})};
}

struct Sliding {
  Window window;
  Integers extent;
  Shape lengths;  // Of an input that the window fits.
};

Sliding draw_sliding(Draft& d, double power) {
  const int axes = d.pick({1, 2, 2, 2, 2, 3});
  // Most real windows are square and plain, and have kernels of their own.
  const bool plain = d.one_in(2);
  const int64_t side = d.pick({1, 3, 3, axes < 3 ? 5 : 2}), step = d.pick({1, 1, 2});
  Sliding drawn{.lengths = d.shape(axes, 1, power)};
  for (Dim& length : drawn.lengths) {
    const int64_t extent = drawn.extent.emplace_back(plain ? side : d.between(1, 3));
    drawn.window.strides.push_back(plain ? step : d.between(1, 3));
    drawn.window.dilations.push_back(plain ? 1 : d.between(1, 2));
    drawn.window.low.push_back(plain ? side / 2 : d.size(d.between(0, 2)));
    drawn.window.high.push_back(plain ? side / 2 : d.size(d.between(0, 2)));
    if (!plain) length += (extent - 1) * drawn.window.dilations.back();
  }
  return drawn;
}

struct Filter {
  Value x;
  Shape weights;
  Window window;
  int64_t groups;
};

Filter draw_filter(Draft& d, Fill fill, bool transposed) {
  Sliding sliding = draw_sliding(d, 0.5);
  Shape channels = d.shape(2, 1, 0.55);
  if (!d.one_in(5)) channels = {d.planned(channels[0]), d.planned(channels[1])};
  int64_t groups = d.pick({1, 1, 1, 2, 3});
  if (d.one_in(4)) {
    groups = d.planned(channels[0]);
    channels = {1, d.pick({1, 1, 2})};
  }
  const Value x =
      d.input(joined({d.size(d.between(1, 2)), channels[0] * groups}, sliding.lengths), fill);
  if (transposed && d.one_in(3)) sliding.window.high[0] -= 1;
  const Shape sides{channels[!transposed] * groups, channels[transposed]};
  return {x, joined(sides, as_dims(sliding.extent)), sliding.window, groups};
}

Values draw_conv_transpose(Draft& d, const Operation&) {
  const Filter filter = draw_filter(d, Fill::kTame, /*transposed=*/true);
  return {conv_transpose(filter.x, d.weights(filter.weights), filter.window, filter.groups)};
}

Values draw_conv_weight_gradient(Draft& d, const Operation&) {
  const Filter filter = draw_filter(d, Fill::kTame, /*transposed=*/false);
  const Value weights = full(d.builder, filter.weights, 0, d.dtype);
  const Value cotangent = d.input(conv(filter.x, weights, filter.window, filter.groups).shape());
  const Shape extent(filter.weights.begin() + 2, filter.weights.end());
  return {conv_weight_gradient(filter.x, cotangent, extent, filter.window, filter.groups)};
}

Values draw_conv_integer(Draft& d, const Operation&) {
  const Filter filter = draw_filter(d, Fill::kTame, /*transposed=*/false);
  const Value weights = d.weights(filter.weights, Fill::kTame, d.pick({int8, int8, uint8}));
  const Value x_zero = d.weights({});
  const Shape zeros = d.one_in(2) ? Shape{weights.dim(0)} : Shape();
  const Value zero =
      d.one_in(2) ? scalar_like(weights, 0) : d.weights(zeros, Fill::kTame, weights.dtype());
  return {conv_integer(filter.x, weights, x_zero, zero, filter.window, filter.groups)};
}

Values draw_pool(Draft& d, const Operation&) {
  const Sliding sliding = draw_sliding(d, 0.55);
  const Value x =
      d.input(joined(d.shape(d.pick({0, 2, 2, 2}), 0, 0.35), sliding.lengths), often_spiked(d));
  return {pool(x, sliding.extent, sliding.window, d.pick({"max", "add"}))};
}

Values draw_max_pool_gradient(Draft& d, const Operation&) {
  const Sliding sliding = draw_sliding(d, 0.55);
  const Shape shape = joined(d.shape(d.pick({0, 2, 2, 2}), 0, 0.35), sliding.lengths);
  const Value x = d.input(shape, d.one_in(2) ? Fill::kTies : often_spiked(d));
  const Value cotangent = d.input(pool(x, sliding.extent, sliding.window, "max").shape());
  return {max_pool_gradient(x, cotangent, sliding.extent, sliding.window)};
}

// Half of the cases attend to two such sequences, since a backend may then read them in place.
Values draw_gather_pages(Draft& d, const Operation&) {
  const int64_t page_length = d.pick({1, 5, 64}), pages = d.between(1, 6),
                depth = d.pick({1, 7, 16, 80});
  const Dim batch = d.size(d.between(1, 3)), groups = d.between(1, 2),
            length = d.size(d.between(0, 150));
  const bool is_narrow = is_floating(d.dtype) && d.dtype.bits == 16;
  const DType dtype = is_narrow && d.one_in(2) ? abstract::float32 : d.dtype;
  const auto sequence = [&](bool has_counts) {
    const int64_t skip = d.between(0, page_length);
    const Dim width = floor_div(length + skip, page_length) + 1;
    Pages parts{.pool = d.input({pages, groups, page_length, depth},
                                has_counts ? Fill::kSpiked : Fill::kTame),
                .table = d.input({batch, width}, Fill::kIndex, abstract::int64, pages),
                .skip = size(d.builder, skip)};
    if (has_counts && d.one_in(2))
      parts.counts = full(d.builder, {1, 1, 1, 1}, 0, abstract::boolean);
    if (has_counts && !parts.counts)
      parts.counts = d.input({batch, 1, length, 1}, Fill::kTame, abstract::boolean);
    return gather_pages(parts, length, dtype);
  };
  if (!is_floating(d.dtype)) return {sequence(false)};
  const Value values = sequence(d.one_in(2));
  if (d.one_in(2)) return {values};
  const Value query =
      d.input({batch, groups * d.pick({1, 3}), d.pick({1, 2, 30}), depth}, Fill::kTame, dtype);
  return {attention(query, sequence(false), values, {.scale = 0.125})};
}

// Of one matrix of sums or scores. The oracle holds several copies, with a bound for each element.
constexpr int64_t kMostMatrixElements = 200'000;

Values draw_attention(Draft& d, const Operation& op) {
  const Shape lengths = d.shape(2, 0, 0.75), widths = d.shape(2, 1, 0.6);
  const bool causal = d.one_in(2) && d.planned(lengths[0] * lengths[0]) <= kMostMatrixElements;
  const Dim batch = d.size(d.between(1, 2)), groups = d.between(1, 2),
            heads = groups * d.pick({1, 1, 3});
  const Dim rows = d.one_in(4) ? 1 : lengths[0],
            columns = causal ? rows + d.size(d.between(0, 40)) : lengths[1];
  const Dim depth = min(d.planned(widths[0]), 130),
            width = d.one_in(3) ? min(d.planned(widths[1]), 130) : depth;
  const Value query = d.input({batch, heads, rows, depth});
  const bool is_masked = &op == &kMaskedAttention || (&op == &kAttentionGradient && d.one_in(2));
  const Value key = d.input({batch, groups, columns, depth});
  const Value value = d.input({batch, groups, columns, width});
  const auto mask = [&](Fill fill, DType dtype) {
    const Shape shape = d.narrowed({batch, heads, rows, columns}, d.one_in(4) ? 0 : 1);
    return d.input(joined(Shape(4 - shape.size(), 1), shape), fill, dtype);
  };
  AttentionOptions options{.scale = d.pick({0.125, 0.5, 1.25}), .causal = causal};
  if (d.one_in(2)) options.bias = mask(d.pick({Fill::kMask, Fill::kTame}), d.dtype);
  if (is_masked) {
    options.visible = mask(Fill::kTame, abstract::boolean);
    if (d.one_in(2)) options.lengths = d.input({batch}, Fill::kSmall, abstract::int64);
    options.guard = d.pick({Guard::kNone, Guard::kEmpty, Guard::kNan});
  }
  if (&op != &kAttentionGradient) return {attention(query, key, value, options)};
  // Without a guard, a row that sees no key would make every cotangent NaN.
  if (options.guard == Guard::kNone && (options.bias || options.lengths))
    options.guard = Guard::kEmpty;
  return attention_gradient(query, key, value, d.input({batch, heads, rows, width}), options);
}

Values draw_matmul_quantized(Draft& d, const Operation& op) {
  const Shape sizes = d.shape(3, 1, 0.9);
  const int64_t bits = d.pick({4, 4, 8, 2}), block = d.pick({16, 32, 32, 128}),
                columns = d.planned(sizes[2]);
  const int64_t blocks = d.planned(sizes[1]) / 16 + 1,
                depth = blocks * block - (d.one_in(3) ? d.between(1, 15) : 0);
  const Value x = d.input(joined(Shape(d.between(0, 1), 2), {d.one_in(3) ? 1 : sizes[0], depth}));
  const Value weights = d.weights({columns, blocks, block * bits / 8}, Fill::kTame, uint8);
  const Value scales = d.weights({columns, blocks});
  const Value zeros = d.one_in(2) ? full(d.builder, {columns, blocks}, 1 << (bits - 1), d.dtype)
                                  : d.weights({columns, blocks});
  return {d.builder.apply(op, {x, weights, scales, zeros}, {{"bits", Dim(bits)}})};
}

// Random bytes, less the bit that could make a float16 among them infinite.
Value draw_finite_blocks(Draft& d, int64_t rows, int64_t count, const BlockFormat& format) {
  const Integers shape = {rows, count * format.bytes};
  Integers bytes(Constant{.shape = shape}.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int64_t place = int64_t(i) % format.bytes;
    const bool may_be_exponent = place == 1 || place == 3 || place == format.bytes - 1;
    bytes[i] = d.between(0, 255) & (may_be_exponent ? 0xbf : 0xff);
  }
  return d.builder.constant(Constant::of_integers(uint8, shape, bytes));
}

const BlockFormat& draw_block_format(Draft& d) {
  if (d.dtype != abstract::float32) fail("blocks stand for f32");
  return block_formats()[d.number % block_formats().size()];
}

Values draw_decode_blocks(Draft& d, const Operation&) {
  const BlockFormat& format = draw_block_format(d);
  const Shape rows = d.shape(int(d.between(0, 2)), 0, 0.3);
  const Shape shape = joined(rows, {d.size(d.between(1, 3)) * format.bytes});
  return {decode_blocks(d.input(shape, Fill::kTame, uint8), format)};
}

Values draw_matmul_blocks(Draft& d, const Operation&) {
  const BlockFormat& format = draw_block_format(d);
  const Shape sizes = d.shape(2, 1, 0.7);
  const int64_t count = d.between(1, format.weights == 32 ? 12 : 2);
  const int64_t columns = std::min<int64_t>(d.planned(sizes[1]), 150);
  const Shape rows = joined(Shape(d.between(0, 1), 2), {d.one_in(3) ? 1 : sizes[0]});
  const Value x = d.input(joined(rows, {count * format.weights}));
  return {matmul_blocks(x, draw_finite_blocks(d, columns, count, format), format)};
}

Values draw_rotary(Draft& d, const Operation&) {
  const Shape pairs = d.any_shape(1);
  const Value x = d.input(joined({pairs.begin(), pairs.end() - 1}, {2 * d.planned(pairs.back())}));
  const auto factors = [&] {
    Shape shape = x.shape();
    shape.back() = d.planned(pairs.back());
    shape = d.narrowed(shape, d.one_in(5) ? 0 : 1);
    return d.input(joined(Shape(pairs.size() - shape.size(), 1), shape));
  };
  const Value cosines = factors(), sines = factors();
  return {rotary(x, cosines, sines, d.one_in(2))};
}

std::pair<Shape, Shape> product_shapes(Draft& d) {
  Shape sizes = d.shape(3, 0, d.number == 0 ? 1.7 : 1.25);
  const Shape batch = d.one_in(2) ? Shape() : d.shape(int(d.between(1, 2)), 0, 0.15);
  if (d.planned(sizes[0] * sizes[2]) > kMostMatrixElements)
    sizes[0] = kMostMatrixElements / d.planned(sizes[2]) + 1;
  if (d.one_in(2)) {
    // A layer: the right operand is one matrix of known size.
    sizes = {sizes[0], d.planned(sizes[1]), d.planned(sizes[2])};
    return {joined(batch, {sizes[0], sizes[1]}), {sizes[1], sizes[2]}};
  }
  const Shape left = d.one_in(2) ? batch : d.narrowed(batch);
  return {joined(left, {sizes[0], sizes[1]}),
          joined(d.one_in(2) ? batch : d.narrowed(batch), {sizes[1], sizes[2]})};
}

Values draw_matmul_narrow(Draft& d, const Operation& op) {
  const auto [left, right] = product_shapes(d);
  const Value a = d.input(left);
  const DType narrow = d.pick({abstract::float16, abstract::bfloat16});
  return {d.builder.apply(op, {a, d.weights(right, Fill::kTame, narrow)})};
}

using Drawer = Values (*)(Draft&, const Operation&);

Drawer drawer_of(const Operation& op) {
  const struct {
    std::vector<const Operation*> operations;
    Drawer draw;
  } table[] = {
      {{&kConvert, &kBitcast}, draw_conversion},
      {{&kReduceSum, &kReduceProd, &kReduceMax, &kReduceMin}, draw_reduction},
      {{&kArgmax, &kArgmin, &kArgsort, &kCumsum, &kCumprod, &kSoftmax, &kLogSoftmax},
       draw_along_axis},
      {{&kTopK}, draw_top_k},
      {{&kLayerNorm, &kRmsNorm}, draw_normalisation},
      {{&kGroupNorm}, draw_group_norm},
      {{&kResample}, draw_resample},
      {{&kSuppressBoxes}, draw_suppress_boxes},
      {{&kCopy, &kNonzero}, draw_plain},
      {{&kReshape}, draw_reshape},
      {{&kTranspose}, draw_transpose},
      {{&kBroadcast}, draw_broadcast},
      {{&kSlice}, draw_slice},
      {{&kConcat}, draw_concat},
      {{&kPad}, draw_pad},
      {{&kIota, &kSizes}, draw_sizes},
      {{&kGather, &kScatter, &kStore}, draw_indexing},
      {{&kMatmul},
       [](Draft& d, const Operation&) { return Values{draw_matmul(d, often_spiked(d))}; }},
      {{&kConv}, [](Draft& d, const Operation&) { return Values{draw_conv(d, often_spiked(d))}; }},
      {{&kConvTranspose}, draw_conv_transpose},
      {{&kConvInteger}, draw_conv_integer},
      {{&kPool}, draw_pool},
      {{&kAttention, &kMaskedAttention, &kAttentionGradient}, draw_attention},
      {{&kConvWeightGradient}, draw_conv_weight_gradient},
      {{&kMaxPoolGradient}, draw_max_pool_gradient},
      {{&kNormGradient}, draw_norm_gradient},
      {{&kRandomBits}, draw_random_bits},
      {{&kDecodeBlocks}, draw_decode_blocks},
      {{&kMatmulBlocks}, draw_matmul_blocks},
      {{&kRotary}, draw_rotary},
      {{&kMatmulNarrow}, draw_matmul_narrow},
      {{&kGatherPages}, draw_gather_pages},
      {{&kMatmulInteger},
       [](Draft& d, const Operation&) { return Values{draw_matmul_integer(d)}; }},
      {{&kMatmulQuantized, &kMatmulQuantizedInt8}, draw_matmul_quantized},
  };
  for (const auto& row : table) {
    if (std::ranges::count(row.operations, &op)) return row.draw;
  }
  return draw_elementwise;
}

}  // namespace

Value draw_matmul(Draft& d, Fill fill) {
  const auto [left, right] = product_shapes(d);
  const Value a = d.input(left, fill);
  return matmul(a, d.weights(right, fill));
}

// The weights stay finite, since a kernel may either skip the padding or multiply by it.
Value draw_conv(Draft& d, Fill fill) {
  const Filter filter = draw_filter(d, fill, /*transposed=*/false);
  return conv(filter.x, d.weights(filter.weights), filter.window, filter.groups);
}

Value draw_matmul_integer(Draft& d) {
  const auto [left, right] = product_shapes(d);
  const Value a = d.input(left), b = d.weights(right, Fill::kTame, d.pick({int8, int8, uint8}));
  const Value a_zero = d.weights(d.one_in(4) ? Shape{a.dim(-2), 1} : Shape());
  return matmul_integer(
      a, b, a_zero, d.weights(d.one_in(3) ? Shape{b.dim(-1)} : Shape(), Fill::kTame, b.dtype()));
}

std::vector<Family> operation_families() {
  std::vector<Family> families;
  for (const auto words : {std::span<const plugins::Word>(plugins::kPrimitives),
                           std::span<const plugins::Word>(plugins::kComposites)}) {
    for (const plugins::Word& word : words) {
      const Operation* op = find_operation(word.name);
      families.push_back(
          {std::string(word.name), [op, draw = drawer_of(*op)](Draft& d) { return draw(d, *op); }});
    }
  }
  return families;
}

// Nothing says what it takes, so its shape rule chooses among operands of one shape.
Family custom_family(const Operation& op, const TenonOperation& declared) {
  return {std::string(op.name()), [&](Draft& d) {
            Shape shape = d.shape(d.number % 4 + 1);
            if (d.one_in(3)) shape.assign(shape.size(), d.size(d.between(1, 6)));
            Values operands;
            for (int i = 0; i < declared.operand_count; ++i) {
              const bool reads = !declared.effects || declared.effects[i] == TENON_READ;
              operands.push_back(reads ? d.input(shape, Fill::kNearOne) : d.state(shape));
            }
            return d.builder.apply_all(op, operands);
          }};
}

}  // namespace tenon::conformance
