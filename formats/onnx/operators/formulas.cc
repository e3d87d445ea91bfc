#include "formats/onnx/operators/formulas.h"

#include <cmath>

namespace tenon::formats::onnx {
namespace {

std::optional<double> saturation_limit(DType dtype) {
  if (dtype == abstract::float8_e4m3fn) return 448;
  if (dtype == abstract::float8_e4m3fnuz) return 240;
  if (dtype == abstract::float8_e5m2 || dtype == abstract::float8_e5m2fnuz) return 57344;
  return std::nullopt;
}

}  // namespace

Value real_vector(Builder& builder, const Reals& values) {
  const std::vector<float> narrow(values.begin(), values.end());
  return builder.constant(
      Constant::copy_of(abstract::float32, {std::ssize(narrow)}, narrow.data()));
}

Value at_precision(const Node& node, std::string_view attribute, Value x) {
  const DType asked = node.dtype(attribute, abstract::float32);
  if (!is_floating(asked)) fail("{} must be a floating-point type, not {}", attribute, name(asked));
  return asked == abstract::float64 ? convert(x, asked) : widened(x);
}

// Each side is one smooth formula up to and at zero, so its derivatives hold there. Those of abs
// and max would not.
Value softplus(Value x) {
  const Value zero = scalar_like(x, 0), negative = less(x, zero);
  return select(negative, zero, x) + log1p(exp(select(negative, x, -x)));
}

// The bound keeps infinities out of the derivative where x is large.
Value exponential_linear(Value x, double factor, double scale) {
  return if_negative(x, factor * expm1(minimum(x, scalar_like(x, 0)) / scale));
}

Value root_of(Value sum, double p) {
  if (p == 1) return sum;
  const Value zero = scalar_like(sum, 0), is_zero = equal(sum, zero);
  const Value positive = select(is_zero, scalar_like(sum, 1), sum);
  return select(is_zero, zero, p == 2 ? sqrt(positive) : pow(positive, scalar_like(sum, 1 / p)));
}

Value finite_shift(Value peak) {
  return select(less(abs(peak), scalar_like(peak, INFINITY)), peak, scalar_like(peak, 0));
}

Value cast(Value x, DType dtype, bool saturate) {
  // The standard leaves this undefined out of range, where ONNX Runtime wraps.
  if (is_integer(dtype) && dtype.bits < 8 && is_floating(x.dtype()))
    x = convert(x, abstract::int32);
  const std::optional<double> limit = saturation_limit(dtype);
  if (!limit || !saturate) return convert(x, dtype);
  const Value wide = is_floating(x.dtype()) ? widened(x) : convert(x, abstract::float32);
  return convert(clamp(wide, -*limit, *limit), dtype);
}

Value as_matrix(Value x, int64_t axis) {
  if (axis != x.rank()) axis = normalise_axis(axis, x.rank());
  return reshape(x,
                 {element_count(axes_of(x, 0, axis)), element_count(axes_of(x, axis, x.rank()))});
}

Integers entries(const Node& node, std::string_view name, size_t count, int64_t fallback) {
  Integers values = node.integers(name, {});
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count) {
    fail("{} must have {} entries, but is {}", name, count, str(as_dims(values)));
  }
  return values;
}

Value pick(Value x, int64_t axis, const Dim& position) {
  const Dim& length = x.dim(axis);
  x.builder->require(max(position + 1, -position), Relation::kLessEqual, length,
                     fmt::format("the index {} is out of range", position.str()));
  return squeeze(slice_axis(x, axis, position + length * is_negative(position), 1), {axis});
}

}  // namespace tenon::formats::onnx
