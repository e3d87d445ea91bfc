// ONNX Runtime's operators from 8-bit levels to 8-bit levels. Products stay in integers, and the
// others pass through float32 inside one fused step.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"

namespace tenon::formats::onnx {
namespace {

// y on the scale and the zero point that are the inputs from `first` on. Without a zero point, its
// dtype is that of the first input.
Value requantised(const Node& node, Value y, size_t first) {
  const Value zero = node.has(first + 1) ? reshape(node[first + 1], {}) : Value{};
  return to_levels(y / reshape(node[first], {}), zero, zero ? zero.dtype() : node[0].dtype());
}

// Applies `function` with the channels on axis 1.
template <class Function>
Value with_channels_first(bool are_last, Value x, Function function) {
  return are_last ? move_axis(function(move_axis(x, -1, 1)), 1, -1) : function(x);
}

Value linear_unary(const Node& node, std::string_view standard) {
  const auto apply = [&](Value x) { return apply_standard(standard, node, {x}); };
  const Value x = Quantised::at(node, 0).real();
  return requantised(node, with_channels_first(node.integer("channels_last", 0), x, apply), 3);
}

Value linear_binary(const Node& node, std::string_view standard) {
  const Values operands{Quantised::at(node, 0).real(), Quantised::at(node, 3).real()};
  return requantised(node, apply_standard(standard, node, operands), 6);
}

// `opset` is that of the Softmax that it stands for, which before 13 took all axes from `axis` on.
Value linear_softmax(const Node& node) {
  const Value x = Quantised::at(node, 0).real();
  const int64_t axis = node.integer("axis", -1);
  if (node.integer("opset") >= 13) return requantised(node, softmax(x, axis), 3);
  return requantised(node, reshape(softmax(as_matrix(x, axis), 1), x.shape()), 3);
}

Value linear_concat(const Node& node) {
  Values parts;
  for (size_t first = 2; first < node.inputs().size(); first += 3) {
    parts.push_back(requantised(node, Quantised::at(node, first).real(), 0));
  }
  return concat(parts, node.integer("axis"));
}

Value linear_where(const Node& node) {
  const Value chosen = Quantised::at(node, 1).real();
  return requantised(node, select(node[0], chosen, Quantised::at(node, 4).real()), 7);
}

// Without y_scale, the result is float32.
Value quantised_gemm(const Node& node) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    require_rank(node[input], 2, input == 0 ? "A" : "B");
    return node.integer(transposed, 0) ? transpose(node[input], {1, 0}) : node[input];
  };
  const Value a = matrix(0, "transA");
  Value sums = integer_product(a, matrix(3, "transB"), node[2], node[5]);
  if (node.has(6)) sums = sums + broadcast(node[6], sums.shape());
  const Value scale = reshape(node[1], {}) * node.real("alpha", 1) * node[4];
  if (!node.has(7)) return as_float32(sums) * scale;
  return to_levels(as_float32(sums) * (scale / reshape(node[7], {})), reshape(node[8], {}),
                   node[8].dtype());
}

Value linear_convolution(const Node& node) {
  return with_channels_first(node.integer("channels_last", 0), node[0], [&](Value x) {
    Values inputs = node.inputs();
    inputs[0] = x;
    return apply_standard("QLinearConv", node, inputs);
  });
}

Value max_pool_with_channels_last(const Node& node) {
  return with_channels_first(true, node[0],
                             [&](Value x) { return apply_standard("MaxPool", node, {x}); });
}

constexpr Operator kRequantised[] = {
    {"com.microsoft.NhwcMaxPool", max_pool_with_channels_last},
    {"com.microsoft.QGemm", quantised_gemm},
    {"com.microsoft.QLinearConcat", linear_concat},
    {"com.microsoft.QLinearConv", linear_convolution},
    {"com.microsoft.QLinearSoftmax", linear_softmax},
    {"com.microsoft.QLinearWhere", linear_where},
    {"com.microsoft.QLinearAdd", +[](const Node& node) { return linear_binary(node, "Add"); }},
    {"com.microsoft.QLinearMul", +[](const Node& node) { return linear_binary(node, "Mul"); }},
    {"com.microsoft.QLinearAveragePool",
     +[](const Node& node) { return linear_unary(node, "AveragePool"); }},
    {"com.microsoft.QLinearGlobalAveragePool",
     +[](const Node& node) { return linear_unary(node, "GlobalAveragePool"); }},
    {"com.microsoft.QLinearLeakyRelu",
     +[](const Node& node) { return linear_unary(node, "LeakyRelu"); }},
    {"com.microsoft.QLinearSigmoid",
     +[](const Node& node) { return linear_unary(node, "Sigmoid"); }},
};

}  // namespace

Family requantised_operators() { return kRequantised; }

}  // namespace tenon::formats::onnx
