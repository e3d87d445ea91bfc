// Matrix products.
#include "compiler/ops/quantisation.h"
#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

Shape product_shape(const Application& call) {
  const Value a = call[0], b = call[1];
  require_least_rank(a, 2, "each operand");
  require_least_rank(b, 2, "each operand");
  if (a.dim(-1) != b.dim(-2)) {
    require_equal(call, a.dim(-1), b.dim(-2),
                  fmt::format("cannot contract {} with {}", a.tensor().str(), b.tensor().str()));
  }
  Shape shape = broadcast_shapes(call.builder, {a.shape().begin(), a.shape().end() - 2},
                                 {b.shape().begin(), b.shape().end() - 2});
  shape.insert(shape.end(), {a.dim(-2), b.dim(-1)});
  return shape;
}

Types infer_matmul_quantized(const Application& call) {
  const Value x = call[0], weights = call[1];
  const int64_t bits = call.attributes.integer("bits");
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, not {}", bits);
  if (weights.dtype() != abstract::uint8) fail("the weights must be u8");
  require_least_rank(x, 2, "x");
  require_rank(weights, 3, "the weights");
  for (const Value& each : {call[2], call[3]}) {
    require_rank(each, 2, "the scales and the zeros");
    for (const int axis : {0, 1}) {
      require_equal(call, each.dim(axis), weights.dim(axis),
                    "each block needs one scale and one zero");
    }
  }
  call.builder.require(x.dim(-1), Relation::kLessEqual,
                       weights.dim(1) * weights.dim(2) * (8 / bits), "the weights are too few");
  Shape shape = x.shape();
  shape.back() = weights.dim(0);
  return {Tensor(common_dtype(Values{x, call[2], call[3]}, Takes::kFloats), shape)};
}

Value decompose_matmul_quantized(const Application& call) {
  const Value x = call[0], weights = call[1];
  const int64_t bits = call.attributes.integer("bits");
  Shape shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  const Dim block = weights.dim(2) * std::ssize(shifts);
  const Value fields =
      shift_right(unsqueeze(weights, {3}), sizes(call.builder, shifts, abstract::uint8)) &
      scalar_like(weights, (1 << bits) - 1);
  const Value levels = convert(reshape(fields, {weights.dim(0), weights.dim(1), block}), x.dtype());
  const Value real = (levels - unsqueeze(call[3], {2})) * unsqueeze(call[2], {2});
  const Value rows = reshape(real, {weights.dim(0), weights.dim(1) * block});
  return matmul(x, transpose(slice_axis(rows, 1, 0, x.dim(-1)), {1, 0}));
}

Types infer_matmul_narrow(const Application& call) {
  const bool is_half =
      call[1].dtype() == abstract::float16 || call[1].dtype() == abstract::bfloat16;
  if (call[0].dtype() != abstract::float32 || !is_half) fail("takes f32, and then f16 or bf16");
  return {Tensor(abstract::float32, product_shape(call))};
}

// The conversion of a constant is folded, but not that of its transpose.
Value decompose_matmul_narrow(const Application& call) {
  const Node* const maker = call[1].producer();
  if (!maker || !maker->is(kTranspose)) return matmul(call[0], widened(call[1]));
  return matmul(call[0],
                call.builder.apply(kTranspose, {widened(call[1].operand(0))}, maker->attributes));
}

Value swap_last_axes(Value x) { return move_axis(x, -1, -2); }

Value transpose_matmul(const Transposition& t) {
  if (t.operand == 0) return matmul(t.cotangent, swap_last_axes(t[1]));
  if (t[1].rank() > 2) return matmul(swap_last_axes(t[0]), t.cotangent);
  // Weights that a batch shares: one long product, rather than one for each instance and a sum.
  const auto rows = [](Value x) {
    return reshape(x, {element_count(Shape(x.shape().begin(), x.shape().end() - 1)), x.dim(-1)});
  };
  return matmul(swap_last_axes(rows(t[0])), rows(t.cotangent));
}

}  // namespace

constinit const Operation kMatmul{
    .word = word("matmul"),
    .infer = [](const Application& call) -> Types {
      return {Tensor(common_dtype(call.operands, Takes::kNumbers), product_shape(call))};
    },
    .derivative = bilinear,
    .transpose = transpose_matmul,
    .batch = by_broadcasting,
};

constinit const Operation kMatmulInteger{
    .word = word("matmul_integer"),
    .infer = [](const Application& call) -> Types {
      for (const int side : {0, 1}) {
        const DType dtype = common_dtype(Values{call[side], call[side + 2]}, Takes::kIntegers);
        if (dtype.bits != 8) fail("takes i8 or u8, not {}", name(dtype));
        require_broadcasts(call.builder, call[side + 2].shape(), call[side].shape());
      }
      return {Tensor(abstract::int32, product_shape(call))};
    },
    .decompose =
        [](const Application& call) {
          const auto wide = [&](int i) { return convert(call[i], abstract::int32); };
          const Value a = wide(0) - wide(2);
          return matmul(a, wide(1) - wide(3));
        },
};

constinit const Operation kMatmulNarrow{
    .word = word("matmul_narrow"),
    .infer = infer_matmul_narrow,
    .decompose = decompose_matmul_narrow,
    .pullback = [](const Pullback& p) -> Values {
      if (p.wanted[1]) return {};
      return {unbroadcast(p.apply({p.cotangent, swap_last_axes(p[1])}), p[0].shape()), {}};
    },
    .batch = by_broadcasting,
};

constinit const Operation kMatmulQuantized{
    .word = word("matmul_quantized"),
    .infer = infer_matmul_quantized,
    .decompose = decompose_matmul_quantized,
    .batch = over_leading_axes,
};

constinit const Operation kMatmulQuantizedInt8{
    .word = word("matmul_quantized_int8"),
    .infer = infer_matmul_quantized,
    .decompose =
        [](const Application& call) {
          return call.builder.apply(kMatmulQuantized, call.operands, call.attributes);
        },
    .batch = over_leading_axes,
};

Value matmul(Value a, Value b) { return a.builder->apply(kMatmul, {a, b}); }

Value matmul_integer(Value a, Value b, Value a_zero, Value b_zero) {
  return a.builder->apply(kMatmulInteger, {a, b, a_zero, b_zero});
}

Value matmul_quantized(Value x, Value weights, Value scales, Value zeros, int64_t bits) {
  return x.builder->apply(kMatmulQuantized, {x, weights, scales, zeros}, {{"bits", Dim(bits)}});
}

Value matmul_quantized_int8(Value x, Value weights, Value scales, Value zeros, int64_t bits) {
  return x.builder->apply(kMatmulQuantizedInt8, {x, weights, scales, zeros}, {{"bits", Dim(bits)}});
}

}  // namespace tenon::compiler
