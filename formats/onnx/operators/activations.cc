// Activations and softmax.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

Value elu(Value x, const Node& node) { return exponential_linear(x, node.real("alpha", 1)); }

Value selu(Value x, const Node& node) {
  // The first opset gave the constants to fewer digits.
  const double alpha = node.real("alpha", node.opset < 6 ? 1.6732F : 1.67326319217681884765625);
  const double gamma = node.real("gamma", node.opset < 6 ? 1.0507F : 1.05070102214813232421875);
  return gamma * exponential_linear(x, alpha);
}

Value celu(Value x, const Node& node) {
  const double alpha = node.real("alpha", 1);
  return exponential_linear(x, alpha, alpha);
}

Value leaky_relu(Value x, const Node& node) {
  return if_negative(x, x * node.real("alpha", 0.01F));
}

Value thresholded_relu(Value x, const Node& node) {
  return select(greater(x, scalar_like(x, node.real("alpha", 1))), x, scalar_like(x, 0));
}

Value hard_sigmoid(Value x, const Node& node) {
  return clamp(x * node.real("alpha", 0.2F) + node.real("beta", 0.5), 0, 1);
}

Value hard_swish(Value x, const Node&) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }
Value soft_plus(Value x, const Node&) { return softplus(x); }
Value soft_sign(Value x, const Node&) { return x / (1 + abs(x)); }
Value mish(Value x, const Node&) { return x * tanh(softplus(x)); }

Value swish(Value x, const Node& node) {
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

Value gelu_of_either_form(Value x, const Node& node) {
  return node.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(x) : gelu(x);
}

template <Value (*activation)(Value x, const Node& node)>
Value gated_linear_unit(Value gate, const Node& node) {
  return activation(gate, node) * widened(with_shape(node[1], gate.shape(), "B"));
}

Value parametric_relu(const Node& node) {
  const Value x = node[0];
  Value slope = node[1];
  if (node.opset < 7 && slope.rank() == 1 && x.rank() > 2) {  // One slope for each channel.
    slope = reshape(slope, with_size(Shape(x.rank() - 1, 1), 0, slope.dim(0)));
  }
  return if_negative(x, x * slope);
}

Value shrink(const Node& node) {
  const Value x =
      is_integer(node[0].dtype()) ? convert(node[0], abstract::float64) : widened(node[0]);
  const Value limit = scalar_like(x, node.real("lambd", 0.5));
  const double bias = node.real("bias", 0);
  const Value upper = select(greater(x, limit), x - bias, scalar_like(x, 0));
  return convert(select(less(x, -limit), x + bias, upper), node[0].dtype());
}

// The bounds were attributes before opset 11. If they cross, the upper one wins.
Value clip(const Node& node) {
  Value x = node[0];
  const auto bound = [&](size_t input, std::string_view attribute) {
    if (node.has(input)) return reshape(node[input], {});
    return node.has_attribute(attribute) ? scalar_like(x, node.real(attribute)) : Value{};
  };
  if (const Value low = bound(1, "min")) x = maximum(x, low);
  if (const Value high = bound(2, "max")) x = minimum(x, high);
  return x;
}

Value hardmax(Value x, int64_t axis) {
  if (x.dim(axis) == 0) return x;
  return convert(equal(argmax(x, axis), positions(*x.builder, x.dim(axis), axis, x.rank())),
                 x.dtype());
}

// Before opset 13, these ran over all axes from `axis` on.
template <Value (*function)(Value, int64_t)>
Value along_axis(const Node& node) {
  const Value x = node[0];
  const int64_t axis = normalise_axis(node.integer("axis", node.opset < 13 ? 1 : -1), x.rank());
  if (node.opset >= 13 || axis == x.rank() - 1) return function(x, axis);
  return reshape(function(as_matrix(x, axis), 1), x.shape());
}

constexpr Operator kActivations[] = {
    {"Celu", widely<celu>},
    {"Clip", clip},
    {"Elu", widely<elu>},
    {"GeGLU", widely<gated_linear_unit<gelu_of_either_form>>},
    {"Gelu", +[](const Node& node) { return gelu_of_either_form(node[0], node); }},
    {"HardSigmoid", widely<hard_sigmoid>},
    {"HardSwish", widely<hard_swish>},
    {"Hardmax", along_axis<hardmax>},
    {"LeakyRelu", widely<leaky_relu>},
    {"LogSoftmax", along_axis<log_softmax>},
    {"Mish", widely<mish>},
    {"PRelu", parametric_relu},
    {"Relu", unary<relu>},
    {"Selu", widely<selu>},
    {"Shrink", shrink},
    {"Sigmoid", unary<sigmoid>},
    {"Softmax", along_axis<softmax>},
    {"Softplus", widely<soft_plus>},
    {"Softsign", widely<soft_sign>},
    {"SwiGLU", widely<gated_linear_unit<swish>>},
    {"Swish", widely<swish>},
    {"ThresholdedRelu", widely<thresholded_relu>},
};

}  // namespace

Family activation_operators() { return kActivations; }

}  // namespace tenon::formats::onnx
