#include "compiler/ops/quantisation.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// This type is a float32's exponent alone, so rounding is a carry out of the mantissa.
Value to_power_of_two(Value x, std::string_view rounding, bool saturate) {
  constexpr double kMantissa = 1 << 23, kNan = 255, kInfinity = kNan * kMantissa;
  const Value bits = bitcast(abs(convert(x, abstract::float32)), abstract::uint32);
  const auto below = [&](double limit) { return less(bits, scalar_like(bits, limit)); };
  const double carry = rounding == "up" ? kMantissa - 1 : rounding == "nearest" ? kMantissa / 2 : 0;
  Value code = shift_right(bits + carry, scalar_like(bits, 23));
  // The least value, 2^-127, is a subnormal float32, whose mantissa has half the weight.
  const double least = kMantissa / 2;
  code = select(below(rounding == "up" ? least + 1 : least * 1.5), scalar_like(code, 0), code);
  if (saturate) code = minimum(code, scalar_like(code, kNan - 1));
  const Value fits = saturate ? below(kInfinity + 1) : below(kInfinity) & ~below(least);
  return bitcast(convert(select(fits, code, scalar_like(code, kNan)), abstract::uint8),
                 abstract::float8_e8m0fnu);
}

// These are worth keeping as they are stored, where a conversion would be folded.
bool are_narrow_weights(Value x) {
  constexpr int64_t kLeastWeights = 1 << 16;
  return x.constant() && x.constant()->size() > kLeastWeights && x.rank() == 2 &&
         is_floating(x.dtype()) && x.dtype().bits == 16;
}

Value cast_to(const Node& node, DType dtype) {
  const bool saturate = node.integer("saturate", 1);
  if (node[0].dtype() == dtype) return node[0];
  if (dtype == abstract::float32 && are_narrow_weights(node[0])) {
    const Value one = scalar(node.builder, 1, dtype);
    return compiler::dequantise(node[0], one, scalar_like(one, 0));
  }
  if (dtype != abstract::float8_e8m0fnu) return cast(node[0], dtype, saturate);
  return to_power_of_two(node[0], node.choice("round_mode", {"up", "down", "nearest"}), saturate);
}

constexpr Operator kCasts[] = {
    {"BitCast", +[](const Node& node) { return bitcast(node[0], node.dtype("to")); }},
    {"Cast", +[](const Node& node) { return cast_to(node, node.dtype("to")); }},
    {"CastLike", +[](const Node& node) { return cast_to(node, node[1].dtype()); }},
};

}  // namespace

Family cast_operators() { return kCasts; }

}  // namespace tenon::formats::onnx
