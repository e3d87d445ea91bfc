#include "formats/onnx/operators/named_activations.h"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace tenon::formats::onnx {
namespace {

constexpr NamedActivation kNamedActivations[] = {
    {"affine", [](Value x, double a, double b) { return a * x + b; }, 1, 0},
    {"clip", [](Value x, double a, double b) { return clamp(x, a, b); }, -INFINITY, INFINITY},
    {"elu", [](Value x, double a, double) { return exponential_linear(x, a); }, 1},
    {"hardsigmoid", [](Value x, double a, double b) { return clamp(a * x + b, 0, 1); }, 0.2, 0.5},
    {"hardswish", [](Value x, double, double) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }},
    {"leakyrelu", [](Value x, double a, double) { return if_negative(x, a * x); }, 0.01},
    {"parametricsoftplus", [](Value x, double a, double b) { return a * softplus(b * x); }, 1, 1},
    {"relu", [](Value x, double, double) { return relu(x); }},
    {"scaledtanh", [](Value x, double a, double b) { return a * tanh(b * x); }, 1, 1},
    {"selu", [](Value x, double a, double b) { return b * exponential_linear(x, a); }, 1.67326319,
     1.05070102},
    {"sigmoid", [](Value x, double, double) { return sigmoid(x); }},
    {"softplus", [](Value x, double, double) { return softplus(x); }},
    {"softsign", [](Value x, double, double) { return x / (1 + abs(x)); }},
    {"tanh", [](Value x, double, double) { return tanh(x); }},
    {"thresholdedrelu",
     [](Value x, double a, double) {
       return select(less(scalar_like(x, a), x), x, scalar_like(x, 0));
     },
     1},
};

}  // namespace

NamedActivation activation_named(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const NamedActivation& activation : kNamedActivations) {
    if (std::ranges::equal(activation.name, name, {}, {}, lower)) return activation;
  }
  fail("\"{}\" is not an activation", name);
}

}  // namespace tenon::formats::onnx
