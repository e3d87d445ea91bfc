// DequantizePacked: GGUF's formats, in which each block of weights carries its own scales. Each
// decoder maps the bytes of all blocks, u8[blocks, bytes], to f32[blocks, weights].
#include <algorithm>
#include <cmath>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// Reads the fields of all blocks at once. Integers come as u8, one row for each block.
class Blocks {
 public:
  explicit Blocks(Value all) : all_(all) {}

  Value bytes(int64_t offset, int64_t count) const { return slice_axis(all_, 1, offset, count); }

  Value signed_bytes(int64_t offset, int64_t count) const {
    return convert(bitcast(bytes(offset, count), abstract::int8), abstract::float32);
  }

  // A little-endian float16 or float32, as a column of float32.
  Value real(int64_t offset, DType dtype = abstract::float16) const {
    const DType word(kDLUInt, dtype.bits);
    Value bits = convert(bytes(offset, 1), word);
    for (int i = 1; i < dtype.bits / 8; ++i) {
      bits = bits | shift_left(convert(bytes(offset + i, 1), word), scalar_like(bits, 8 * i));
    }
    return convert(bitcast(bits, dtype), abstract::float32);
  }

  // `count` bytes as fields of `bits` bits. Each run of `run` bytes gives its lowest fields first,
  // and then the next ones.
  struct Fields {
    int64_t offset, count, bits, run;
  };
  Value fields(const Fields& at) const {
    const Value runs =
        reshape(bytes(at.offset, at.count), {all_.dim(0), at.count / at.run, at.run});
    Values planes;
    for (int64_t shift = 0; shift < 8; shift += at.bits) {
      planes.push_back(shift_right(runs, scalar_like(runs, static_cast<double>(shift))) &
                       scalar_like(runs, (1 << at.bits) - 1));
    }
    return reshape(concat(planes, 2), {all_.dim(0), at.count * 8 / at.bits});
  }

  // The low halves of some bytes, and then their high halves.
  Value nibbles(int64_t offset, int64_t count) const {
    return fields({.offset = offset, .count = count, .bits = 4, .run = count});
  }

 private:
  Value all_;
};

Value levels_of(Value codes) { return convert(codes, abstract::float32); }

// Each entry of `scales` for as many weights in a row as make `width` in all.
Value per_weight(Value scales, int64_t width) {
  const Shape runs{scales.dim(0), scales.dim(1), floor_div(width, scales.dim(1))};
  return reshape(broadcast(unsqueeze(scales, {2}), runs), {scales.dim(0), width});
}

Value looked_up(const Reals& table, Value codes) {
  return gather(real_vector(*codes.builder, table), {convert(codes, abstract::int32)}, 0);
}

Value nonlinear_levels(Value codes) {
  return looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                   codes);
}

// Twice the values of float4_e2m1fn. The scales that go with them are halved.
Value doubled_float4(Value codes) {
  return looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

// ---- One scale for a block ----

Value five_bit_levels(const Blocks& b, int64_t offset) {
  const Value fifth = b.fields({.offset = offset, .count = 4, .bits = 1, .run = 1});
  return levels_of(b.nibbles(offset + 4, 16) + fifth * 16);
}

Value q1_0(const Blocks& b) {
  return b.real(0) * (levels_of(b.fields({.offset = 2, .count = 16, .bits = 1, .run = 1})) * 2 - 1);
}

Value q2_0(const Blocks& b) {
  return b.real(0) * (levels_of(b.fields({.offset = 2, .count = 16, .bits = 2, .run = 1})) - 1);
}

Value q4_0(const Blocks& b) { return b.real(0) * (levels_of(b.nibbles(2, 16)) - 8); }
Value q4_1(const Blocks& b) { return b.real(0) * levels_of(b.nibbles(4, 16)) + b.real(2); }
Value q5_0(const Blocks& b) { return b.real(0) * (five_bit_levels(b, 2) - 16); }
Value q5_1(const Blocks& b) { return b.real(0) * five_bit_levels(b, 4) + b.real(2); }
Value q8_0(const Blocks& b) { return b.real(0) * b.signed_bytes(2, 32); }
Value q8_1(const Blocks& b) { return b.real(0) * b.signed_bytes(4, 32); }
Value q8_k(const Blocks& b) { return b.real(0, abstract::float32) * b.signed_bytes(4, 256); }
Value iq4_nl(const Blocks& b) { return b.real(0) * nonlinear_levels(b.nibbles(2, 16)); }

// A byte is a fraction in base 3, whose digits come out at the top as it is multiplied by 3.
Value tq1_0(const Blocks& b) {
  Values digits;
  const auto add_digits = [&](Value fractions, int count) {
    for (int i = 0; i < count; ++i) {
      digits.push_back(floor(levels_of(fractions) * (3. / 256)));
      fractions = fractions * 3;
    }
  };
  add_digits(b.bytes(0, 32), 5);
  add_digits(b.bytes(32, 16), 5);
  add_digits(b.bytes(48, 4), 4);
  return b.real(52) * (concat(digits, 1) - 1);
}

Value tq2_0(const Blocks& b) {
  return b.real(64) * (levels_of(b.fields({.offset = 0, .count = 64, .bits = 2, .run = 32})) - 1);
}

Value mxfp4(const Blocks& b) {
  Reals scales;
  for (int code = 0; code < 256; ++code) scales.push_back(std::ldexp(1, code - 128));
  return looked_up(scales, b.bytes(0, 1)) * doubled_float4(b.nibbles(1, 16));
}

// ---- A scale for each part of a block ----

// The scales are float8_e4m3fn without a sign, and 0 in place of NaN.
Value nvfp4(const Blocks& b) {
  Reals scales;
  for (int code = 0; code < 256; ++code) {
    const int exponent = code >> 3 & 15, mantissa = code & 7;
    const double scale =
        exponent ? std::ldexp(8 + mantissa, exponent - 11) : std::ldexp(mantissa, -10);
    scales.push_back(code == 127 ? 0 : scale);
  }
  const Value codes = b.fields({.offset = 4, .count = 32, .bits = 4, .run = 8});
  return per_weight(looked_up(scales, b.bytes(0, 4)), 64) * doubled_float4(codes);
}

Value q2_k(const Blocks& b) {
  const Value both = levels_of(b.nibbles(0, 16));
  const Value scales = b.real(80) * slice_axis(both, 1, 0, 16);
  const Value least = b.real(82) * slice_axis(both, 1, 16, 16);
  const Value codes = b.fields({.offset = 16, .count = 64, .bits = 2, .run = 32});
  return per_weight(scales, 256) * levels_of(codes) - per_weight(least, 256);
}

Value q3_k(const Blocks& b) {
  const Value scales =
      b.nibbles(96, 8) + b.fields({.offset = 104, .count = 4, .bits = 2, .run = 4}) * 16;
  const Value low = b.fields({.offset = 32, .count = 64, .bits = 2, .run = 32});
  const Value high = b.fields({.offset = 0, .count = 32, .bits = 1, .run = 32});
  return per_weight(b.real(108) * (levels_of(scales) - 32), 256) * (levels_of(low + high * 4) - 4);
}

// Eight scales and eight offsets of 6 bits. The first four of each have a byte to themselves, whose
// spare bits top up the nibbles of the last four.
Value with_six_bit_scales(const Blocks& b, Value codes) {
  const auto decoded = [&](int64_t which) {
    const Value own = b.bytes(4 + 4 * which, 4);
    const Value low = slice_axis(b.nibbles(12, 4), 1, 4 * which, 4);
    const Value all =
        concat({own & scalar_like(own, 63), low + shift_right(own, scalar_like(own, 6)) * 16}, 1);
    return per_weight(b.real(2 * which) * levels_of(all), 256);
  };
  const Value scaled = decoded(0) * levels_of(codes);
  return scaled - decoded(1);
}

Value q4_k(const Blocks& b) {
  return with_six_bit_scales(b, b.fields({.offset = 16, .count = 128, .bits = 4, .run = 32}));
}

Value q5_k(const Blocks& b) {
  const Value low = b.fields({.offset = 48, .count = 128, .bits = 4, .run = 32});
  const Value high = b.fields({.offset = 16, .count = 32, .bits = 1, .run = 32});
  return with_six_bit_scales(b, low + high * 16);
}

Value q6_k(const Blocks& b) {
  const Value low = b.fields({.offset = 0, .count = 128, .bits = 4, .run = 64});
  const Value high = b.fields({.offset = 128, .count = 64, .bits = 2, .run = 32});
  return per_weight(b.real(208) * b.signed_bytes(192, 16), 256) * (levels_of(low + high * 16) - 32);
}

Value iq4_xs(const Blocks& b) {
  const Value low = b.fields({.offset = 4, .count = 4, .bits = 4, .run = 1});
  const Value high = b.fields({.offset = 2, .count = 2, .bits = 2, .run = 1});
  const Value codes = b.fields({.offset = 8, .count = 128, .bits = 4, .run = 16});
  return per_weight(b.real(0) * (levels_of(low + high * 16) - 32), 256) * nonlinear_levels(codes);
}

struct BlockFormat {
  std::string_view name;
  int64_t weights;
  int64_t bytes;
  Value (*decode)(const Blocks&);
};

constexpr BlockFormat kBlockFormats[] = {
    {.name = "gguf:iq4_nl", .weights = 32, .bytes = 18, .decode = iq4_nl},
    {.name = "gguf:iq4_xs", .weights = 256, .bytes = 136, .decode = iq4_xs},
    {.name = "gguf:mxfp4", .weights = 32, .bytes = 17, .decode = mxfp4},
    {.name = "gguf:nvfp4", .weights = 64, .bytes = 36, .decode = nvfp4},
    {.name = "gguf:q1_0", .weights = 128, .bytes = 18, .decode = q1_0},
    {.name = "gguf:q2_0", .weights = 64, .bytes = 18, .decode = q2_0},
    {.name = "gguf:q2_k", .weights = 256, .bytes = 84, .decode = q2_k},
    {.name = "gguf:q3_k", .weights = 256, .bytes = 110, .decode = q3_k},
    {.name = "gguf:q4_0", .weights = 32, .bytes = 18, .decode = q4_0},
    {.name = "gguf:q4_1", .weights = 32, .bytes = 20, .decode = q4_1},
    {.name = "gguf:q4_k", .weights = 256, .bytes = 144, .decode = q4_k},
    {.name = "gguf:q5_0", .weights = 32, .bytes = 22, .decode = q5_0},
    {.name = "gguf:q5_1", .weights = 32, .bytes = 24, .decode = q5_1},
    {.name = "gguf:q5_k", .weights = 256, .bytes = 176, .decode = q5_k},
    {.name = "gguf:q6_k", .weights = 256, .bytes = 210, .decode = q6_k},
    {.name = "gguf:q8_0", .weights = 32, .bytes = 34, .decode = q8_0},
    {.name = "gguf:q8_1", .weights = 32, .bytes = 36, .decode = q8_1},
    {.name = "gguf:q8_k", .weights = 256, .bytes = 292, .decode = q8_k},
    {.name = "gguf:tq1_0", .weights = 256, .bytes = 54, .decode = tq1_0},
    {.name = "gguf:tq2_0", .weights = 256, .bytes = 66, .decode = tq2_0},
};

const BlockFormat& block_format(std::string_view name) {
  const auto* found = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  if (found != std::end(kBlockFormats)) return *found;
  std::string known;
  for (const BlockFormat& format : kBlockFormats) known += fmt::format(" {}", format.name);
  fail("the format \"{}\" is not supported\n  quantise to one of{}", name, known);
}

Value dequantise_packed(const Node& node) {
  const BlockFormat& format = block_format(node.text("format"));
  const Shape shape = as_dims(node.integers("shape"));
  if (shape.empty() || mod(shape.back(), format.weights) != 0) {
    fail("the last size of the shape {} must be a multiple of {}", str(shape), format.weights);
  }
  if (node[0].dtype() != abstract::uint8) fail("takes u8, not {}", name(node[0].dtype()));
  const Dim count = floor_div(element_count(shape), format.weights);
  const Value bytes = with_shape(node[0], {count * format.bytes}, "the packed input");
  const Value weights = format.decode(Blocks(reshape(bytes, {count, format.bytes})));
  return convert(reshape(weights, shape), node.dtype("output_dtype", abstract::float32));
}

constexpr Operator kBlockDecoders[] = {{"DequantizePacked", dequantise_packed}};

}  // namespace

Family block_format_operators() { return kBlockDecoders; }

}  // namespace tenon::formats::onnx
