// Work that a convolution or a matrix product can take in at no cost.
#include <algorithm>

#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

// The axis, counted from the end, of the features of a product with constant weights.
std::optional<int> feature_axis(Value x) {
  const bool is_product = is_a(x, kConv) || (is_a(x, kMatmul) && x.operand(1).rank() == 2);
  if (!is_product || !x.operand(1).constant()) return std::nullopt;
  return is_a(x, kConv) ? x.rank() - 1 : 1;
}

template <class Test>
bool is_constant_of(Value x, Test test) {
  const std::optional<std::vector<double>> values = known_reals(x);
  return values && std::ranges::all_of(*values, test);
}

bool is_finite(Value x) {
  return is_constant_of(x, [](double value) { return std::isfinite(value); });
}

// Whether weights times a factor is a constant in which no weight has become zero, which an
// infinite input would tell apart.
bool keeps_every_weight(Value weights, Value scaled) {
  const std::optional<std::vector<double>> before = known_reals(weights),
                                           after = known_reals(scaled);
  return after && std::ranges::count(*after, 0) == std::ranges::count(*before, 0);
}

// Whether x is a constant with one finite value for each feature of the product.
bool is_per_feature(Value x, Value product) {
  const std::optional<int> axis = feature_axis(product);
  if (!axis || !x.constant() || x.rank() < *axis || x.rank() > product.rank()) return false;
  if (x.dim(-*axis) != product.dim(-*axis) || x.constant()->size() != x.dim(-*axis)) return false;
  return is_finite(x);
}

// A product, plus a bias if there is one.
struct Layer {
  Value product, bias;
};

template <class IsBias>
std::optional<Layer> as_layer(Value x, const Uses& uses, IsBias is_bias) {
  if (!uses.once(x)) return std::nullopt;
  if (is_a(x, kConv) || is_a(x, kMatmul)) return Layer{x};
  return in_either_order(x, kAdd, [&](Value product, Value bias) {
    const bool fits = (is_a(product, kConv) || is_a(product, kMatmul)) && uses.once(product) &&
                      is_bias(bias, product);
    return fits ? std::optional(Layer{product, bias}) : std::nullopt;
  });
}

}  // namespace

// What is left of a batch normalisation: a factor and a shift for each feature. A factor above 1
// stays after the product, since terms that cancel could overflow with it. Narrow floats are left
// alone, as their weights would lose digits.
Value into_weights(Value result, const Uses& uses) {
  if (result.dtype().bits < 32) return {};
  const bool scales = is_a(result, kMul);
  return in_either_order(result, scales ? kMul : kAdd, [&](Value x, Value constant) -> Value {
    const std::optional<Layer> layer =
        constant.constant() ? as_layer(x, uses, is_per_feature) : std::nullopt;
    if (!layer || !(scales || layer->bias) || !is_per_feature(constant, layer->product)) return {};
    const Value product = layer->product, weights = product.operand(1);
    if (!scales) {
      const Value bias = layer->bias + constant;
      return is_finite(bias) ? product + bias : Value();
    }
    if (!is_constant_of(constant, [](double factor) { return std::abs(factor) <= 1; })) return {};
    Shape shape(weights.rank(), 1);
    shape[is_a(product, kConv) ? 0 : 1] = constant.constant()->size();
    const Value scaled = weights * reshape(constant, shape);
    if (!keeps_every_weight(weights, scaled)) return {};
    const Value merged = x.builder->apply(*product.producer()->op, {product.operand(0), scaled},
                                          product.producer()->attributes);
    return layer->bias ? merged + layer->bias * constant : merged;
  });
}

Value without_padding(Value result, const Uses&) {
  const bool sums = is_a(result, kConv) ||
                    (is_a(result, kPool) && result.producer()->attributes.text("combine") == "add");
  if (!sums || !is_a(result.operand(0), kPad)) return {};
  const Value padded = result.operand(0);
  const Attributes& padding = padded.producer()->attributes;
  if (known_scalar(padded.operand(1)) != 0 || padding.dims("interior") != Shape(padded.rank(), 0))
    return {};
  Attributes attributes = result.producer()->attributes;
  for (Attribute& attribute : attributes) {
    if (attribute.name != "low" && attribute.name != "high") continue;
    Shape& own = std::get<Shape>(attribute.value);
    const Shape& more = padding.dims(attribute.name);
    const auto spatial = more.end() - own.size();
    if (!std::all_of(more.begin(), spatial, [](const Dim& amount) { return amount == 0; }))
      return {};
    std::transform(own.begin(), own.end(), spatial, own.begin(), std::plus());
  }
  Values operands{padded.operand(0)};
  if (is_a(result, kConv)) operands.push_back(result.operand(1));
  return result.builder->apply(*result.producer()->op, operands, attributes);
}

// ONNX's Gemm takes only matrices. The reshape after it would part the product from what follows.
Value without_flattening(Value result, const Uses& uses) {
  if (!is_a(result, kReshape) || result.rank() < 3 || result.operand(0).rank() != 2) return {};
  const std::optional<Layer> layer =
      as_layer(result.operand(0), uses, [](Value bias, Value) { return bias.rank() == 1; });
  if (!layer || !is_a(layer->product, kMatmul) || layer->product.dim(1) != result.dim(-1) ||
      layer->product.shape() != result.operand(0).shape() || !proves_less_equal(1, result.dim(-1)))
    return {};
  const Value rows = layer->product.operand(0);
  Shape shape = result.shape();
  shape.back() = rows.dim(1);
  const Value product = matmul(reshape(rows, shape), layer->product.operand(1));
  return layer->bias ? product + layer->bias : product;
}

// (aᵀ b)ᵀ is bᵀ a, as in the gradient of weights that are stored transposed.
Value without_transposed_product(Value result, const Uses& uses) {
  if (!is_a(result, kTranspose) || result.rank() != 2) return {};
  const Value product = result.operand(0);
  if (!is_a(product, kMatmul) || !uses.once(product) || !is_a(product.operand(0), kTranspose))
    return {};
  return matmul(transpose(product.operand(1), {1, 0}), product.operand(0).operand(0));
}

}  // namespace tenon::compiler
