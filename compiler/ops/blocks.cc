#include "compiler/ops/blocks.h"

#include <algorithm>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

// In this file a tensor of bytes is u8[count, length], with a row for each block.
Value bytes_at(Value blocks, int64_t first, int64_t length) {
  return slice_axis(blocks, 1, first, length);
}

Value bits_of(Value bytes, int shift, int mask) {
  return shift_right(bytes, scalar_like(bytes, shift)) & scalar_like(bytes, mask);
}

// The fields of `bits` bits. Each run of bytes gives all its lowest fields, then all the next.
Value bit_fields(Value bytes, int64_t run, int bits) {
  Shape shifts;
  for (int shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  const Value runs = reshape(bytes, {bytes.dim(0), floor_div(bytes.dim(1), run), 1, run});
  const Value amounts = unsqueeze(sizes(*bytes.builder, shifts, abstract::uint8), {1});
  const Value fields = shift_right(runs, amounts) & scalar_like(bytes, (1 << bits) - 1);
  return reshape(fields, {bytes.dim(0), bytes.dim(1) * std::ssize(shifts)});
}

Value with_high_bits(Value low, Value high) { return low | shift_left(high, scalar_like(high, 4)); }

Value unsigned_floats(Value bytes) { return convert(bytes, abstract::float32); }
Value signed_floats(Value bytes) {
  return convert(bitcast(bytes, abstract::int8), abstract::float32);
}

Value float16_at(Value blocks, int64_t first) {
  const Value low = convert(bytes_at(blocks, first, 1), abstract::uint16);
  const Value high = convert(bytes_at(blocks, first + 1, 1), abstract::uint16);
  const Value bits = low | shift_left(high, scalar_like(high, 8));
  return convert(bitcast(bits, abstract::float16), abstract::float32);
}

// Of a block of 32.
Value four_bit_levels(Value blocks, int64_t first) {
  return bit_fields(bytes_at(blocks, first, 16), 16, 4);
}
Value five_bit_levels(Value blocks, int64_t first) {
  return with_high_bits(four_bit_levels(blocks, first + 4),
                        bit_fields(bytes_at(blocks, first, 4), 1, 1));
}

Value decode_q4_0(Value blocks) {
  return (unsigned_floats(four_bit_levels(blocks, 2)) - 8) * float16_at(blocks, 0);
}

Value decode_q4_1(Value blocks) {
  const Value levels = unsigned_floats(four_bit_levels(blocks, 4));
  return levels * float16_at(blocks, 0) + float16_at(blocks, 2);
}

Value decode_q5_0(Value blocks) {
  return (unsigned_floats(five_bit_levels(blocks, 2)) - 16) * float16_at(blocks, 0);
}

Value decode_q5_1(Value blocks) {
  const Value levels = unsigned_floats(five_bit_levels(blocks, 4));
  return levels * float16_at(blocks, 0) + float16_at(blocks, 2);
}

Value decode_q8_0(Value blocks) {
  return signed_floats(bytes_at(blocks, 2, 32)) * float16_at(blocks, 0);
}

// A block of 256 has eight parts, each with a scale and a minimum of 6 bits. Those of the last four
// have their low bits in the last four of twelve bytes, and their high bits above the first four's.
Value decode_eight_parts(Value blocks, Value levels) {
  const auto by_part = [&](int which) {
    const Value first = bytes_at(blocks, 4 + 4 * which, 4);
    const Value last =
        with_high_bits(bits_of(bytes_at(blocks, 12, 4), 4 * which, 0xf), bits_of(first, 6, 3));
    const Value factors = unsigned_floats(concat({bits_of(first, 0, 0x3f), last}, 1));
    return unsqueeze(factors * float16_at(blocks, 2 * which), {2});
  };
  const Value scales = by_part(0), minimums = by_part(1);
  return reshape(unsigned_floats(levels), {blocks.dim(0), 8, 32}) * scales - minimums;
}

Value decode_q4_k(Value blocks) {
  return decode_eight_parts(blocks, bit_fields(bytes_at(blocks, 16, 128), 32, 4));
}

Value decode_q5_k(Value blocks) {
  const Value low = bit_fields(bytes_at(blocks, 48, 128), 32, 4);
  const Value high = bit_fields(bytes_at(blocks, 16, 32), 32, 1);
  return decode_eight_parts(blocks, with_high_bits(low, high));
}

Value decode_q6_k(Value blocks) {
  const Value low = bit_fields(bytes_at(blocks, 0, 128), 64, 4);
  const Value high = bit_fields(bytes_at(blocks, 128, 64), 32, 2);
  const Value levels = unsigned_floats(with_high_bits(low, high)) - 32;
  const Value scales = signed_floats(bytes_at(blocks, 192, 16)) * float16_at(blocks, 208);
  return reshape(levels, {blocks.dim(0), 16, 16}) * unsqueeze(scales, {2});
}

constexpr BlockFormat kBlockFormats[] = {
    {"q4_0", 32, 18, decode_q4_0},   {"q4_1", 32, 20, decode_q4_1},
    {"q5_0", 32, 22, decode_q5_0},   {"q5_1", 32, 24, decode_q5_1},
    {"q8_0", 32, 34, decode_q8_0},   {"q4_k", 256, 144, decode_q4_k},
    {"q5_k", 256, 176, decode_q5_k}, {"q6_k", 256, 210, decode_q6_k},
};

Shape decoded_shape(const Application& call, Value blocks) {
  const BlockFormat& format = block_format(call.attributes.text("format"));
  if (blocks.dtype() != abstract::uint8) fail("the blocks must be u8");
  require_least_rank(blocks, 1, "the blocks");
  require_equal(call, mod(blocks.dim(-1), format.bytes), 0, "a row must have whole blocks");
  Shape shape = blocks.shape();
  shape.back() = floor_div(shape.back(), format.bytes) * format.weights;
  return shape;
}

Value decompose_decode_blocks(const Application& call) {
  const BlockFormat& format = block_format(call.attributes.text("format"));
  Shape counts = call[0].shape();
  counts.back() = floor_div(counts.back(), format.bytes);
  const Value blocks = reshape(call[0], {element_count(counts), format.bytes});
  return reshape(format.decode(blocks), decoded_shape(call, call[0]));
}

Types infer_matmul_blocks(const Application& call) {
  const Value x = call[0];
  if (x.dtype() != abstract::float32) fail("x must be f32");
  require_least_rank(x, 2, "x");
  require_rank(call[1], 2, "the blocks");
  const Shape weights = decoded_shape(call, call[1]);
  require_equal(call, x.dim(-1), weights[1], "x and the weights differ in depth");
  Shape shape = x.shape();
  shape.back() = weights[0];
  return {Tensor(abstract::float32, shape)};
}

}  // namespace

constinit const Operation kDecodeBlocks{
    .word = word("decode_blocks"),
    .infer = [](const Application& call) -> Types {
      return {Tensor(abstract::float32, decoded_shape(call, call[0]))};
    },
    .decompose = decompose_decode_blocks,
    .batch = over_leading_axes,
};

constinit const Operation kMatmulBlocks{
    .word = word("matmul_blocks"),
    .infer = infer_matmul_blocks,
    .decompose =
        [](const Application& call) {
          const Value weights = call.builder.apply(kDecodeBlocks, {call[1]}, call.attributes);
          return matmul(call[0], transpose(weights, {1, 0}));
        },
    .batch = over_leading_axes,
};

std::span<const BlockFormat> block_formats() { return kBlockFormats; }

const BlockFormat& block_format(std::string_view name) {
  const auto found = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  if (found == std::end(kBlockFormats)) fail("there is no block format \"{}\"", name);
  return *found;
}

Value decode_blocks(Value blocks, const BlockFormat& format) {
  return blocks.builder->apply(kDecodeBlocks, {blocks}, {{"format", std::string(format.name)}});
}

Value matmul_blocks(Value x, Value blocks, const BlockFormat& format) {
  return x.builder->apply(kMatmulBlocks, {x, blocks}, {{"format", std::string(format.name)}});
}

}  // namespace tenon::compiler
