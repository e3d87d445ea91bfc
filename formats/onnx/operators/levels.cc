#include "formats/onnx/operators/levels.h"

namespace tenon::formats::onnx {

Value to_levels(Value x, Value zero, DType dtype) {
  return convert(zero ? round(x) + convert(zero, x.dtype()) : round(x), dtype);
}

Values quantised_to_range(Value x) {
  const Value zero = scalar_like(x, 0);
  const Value low = minimum(reshape(reduce_min(x, range(x.rank())), {}), zero);
  const Value high = maximum(reshape(reduce_max(x, range(x.rank())), {}), zero);
  const Value scale = select(equal(low, high), scalar_like(x, 1), (high - low) / 255);
  const Value origin = to_levels(-low / scale, {}, abstract::uint8);
  return {to_levels(x / scale, origin, abstract::uint8), scale, origin};
}

Value per_row(Value parameter) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? unsqueeze(parameter, {1}) : parameter;
}

Value integer_product(Value a, Value b, Value a_zero, Value b_zero) {
  Integers added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return squeeze(
      matmul_integer(a.rank() == 1 ? unsqueeze(a, {0}) : a, b.rank() == 1 ? unsqueeze(b, {1}) : b,
                     per_row(or_zero(a_zero, a)), or_zero(b_zero, b)),
      added);
}

Value scaled_sums(Value sums, Value a_scale, Value b_scale, Value bias) {
  const Value scale = as_float32(a_scale) * as_float32(b_scale);
  Value y = as_float32(sums) * scale;
  if (bias) y = y + as_float32(with_shape(bias, {y.dim(-1)}, "the bias"));
  return convert(y, b_scale.dtype());
}

Value unpacked_fields(Value bytes, int64_t bits) {
  require_least_rank(bytes, 1, "packed values");
  Values fields;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Value moved = shift_right(unsqueeze(bytes, {-1}), scalar_like(bytes, shift));
    fields.push_back(moved & scalar_like(bytes, (1 << bits) - 1));
  }
  Shape shape = bytes.shape();
  shape.back() *= std::ssize(fields);
  return reshape(concat(fields, -1), shape);
}

Value middle_levels(Value scales, int64_t bits) {
  Builder& builder = *scales.builder;
  if (!scales.constant()) return full(builder, scales.shape(), 1 << (bits - 1), scales.dtype());
  const std::vector<float> levels(scales.constant()->size(), 1 << (bits - 1));
  const auto constant =
      compiler::Constant::copy_of(abstract::float32, scales.constant()->shape, levels.data());
  return convert(builder.constant(constant), scales.dtype());
}

Value Quantised::real() const {
  const Value centred =
      zero ? as_float32(levels) - as_float32(reshape(zero, {})) : as_float32(levels);
  return centred * as_float32(reshape(scale, {}));
}

Value dynamic_product(Value x, const Quantised& weights) {
  const Values own = quantised_to_range(x);
  return scaled_sums(integer_product(own[0], weights.levels, own[2], weights.zero), own[1],
                     weights.scale, {});
}

}  // namespace tenon::formats::onnx
