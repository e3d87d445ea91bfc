// ONNX Runtime's own operators, which its optimiser and its model builder write into transformers.
// Its attentions, normalisations and quantised products stand with those families.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"
#include "formats/onnx/operators/named_activations.h"

namespace tenon::formats::onnx {
namespace {

template <Value (*activation)(Value)>
Value with_bias_input(const Node& node) {
  if (!node.has(1)) return activation(node[0]);
  const Value bias = with_shape(node[1], {node[0].dim(-1)}, "the bias");
  return convert(activation(widened(node[0]) + widened(bias)), node[0].dtype());
}

Value quick_gelu(Value x, const Node& node) {
  const double alpha = node.real("alpha", 1.702F);
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

Value fused_matmul(const Node& node) {
  const auto operand = [&](size_t input, std::string_view batch, std::string_view matrix) {
    Value x = node[input];
    if (node.integer(batch, 0)) x = move_axis(x, 0, -2);
    return node.integer(matrix, 0) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value a = operand(0, "transBatchA", "transA"), b = operand(1, "transBatchB", "transB");
  const double alpha = node.real("alpha", 1);
  if (alpha == 1) return matrix_product(a, b);
  return convert(matrix_product(widened(a), widened(b)) * alpha, a.dtype());
}

// Z is added before the activation.
Value fused_convolution(const Node& node) {
  Value y = apply_standard("Conv", node, {node[0], node[1], node.get(2)});
  if (node.has(3)) y = y + with_shape(node[3], y.shape(), "Z");
  if (!node.has_attribute("activation")) return y;
  NamedActivation activation = activation_named(node.text("activation"));
  const Reals parameters = node.reals("activation_params", {});
  if (!parameters.empty()) activation.alpha = parameters[0];
  if (parameters.size() > 1) activation.beta = parameters[1];
  return convert(activation(widened(y)), y.dtype());
}

Value fused_gemm(const Node& node) {
  const Value y = apply_standard("Gemm", node, node.inputs());
  if (!node.has_attribute("activation")) return y;
  NamedActivation activation = activation_named(node.text("activation"));
  if (node.has_attribute("activation_alpha")) activation.alpha = node.real("activation_alpha");
  for (const std::string_view second : {"activation_beta", "activation_gamma"}) {
    if (node.has_attribute(second)) activation.beta = node.real(second);
  }
  return convert(activation(widened(y)), y.dtype());
}

// Each group of as many elements as the scale has is normalised alone.
Value gated_rms_norm(Value x, const Node& node) {
  const Value scale = convert(node[1], x.dtype()),
              gate = widened(with_shape(node[2], x.shape(), "the gate"));
  const Dim& width = scale.dim(0);
  const Value groups =
      reshape(x, joined({with_size(x.shape(), -1, floor_div(x.dim(-1), width)), {width}}));
  const Value normal = reshape(rms_norm(groups, scale, node.real("epsilon", 1e-5F)), x.shape());
  const bool is_sigmoid = node.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  return normal * (is_sigmoid ? sigmoid(gate) : silu(gate));
}

Value gated_add(const Node& node) {
  node.refuse_input(3, "gate_weight");
  const Shape& shape = node[0].shape();
  const Value gate = with_shape(node[2], with_size(shape, -1, 1), "the gate");
  return node[0] + with_shape(node[1], shape, "Y") * gate;
}

// `real` gives the values of the input at a position, or of rows of it, in float32 or wider.
Values normalised_embeddings(const Node& node, Value position_ids, DType dtype,
                             const std::function<Value(size_t input, Value stored)>& real) {
  const Value words = node[0];
  require_rank(words, 2, "input_ids");
  const auto rows = [&](size_t table, Value ids) {
    const Shape shape{node[table].dim(0), node[2].dim(-1)};
    return real(table, gather(with_shape(node[table], shape, "each embedding"), {ids}, 0));
  };
  Value places = iota(node.builder, words.dim(1));
  if (position_ids) {
    places = with_shape(position_ids, {position_ids.dim(0), words.dim(1)}, "position_ids");
    require_broadcasts(node.builder, places.shape(), words.shape());
  }
  Value sum = rows(2, words);
  sum = sum + rows(3, places);
  if (node.has(1) != node.has(4)) fail("needs both segment_ids and segment_embedding, or neither");
  if (node.has(1)) sum = sum + rows(4, with_shape(node[1], words.shape(), "segment_ids"));
  const Value lengths =
      node.has(7) ? squeeze(reduce_sum(with_shape(node[7], words.shape(), "the mask"), {1}), {1})
                  : full(node.builder, {words.dim(0)}, 0, abstract::int32);
  const Value y = layer_norm(sum, real(5, node[5]), real(6, node[6]), node.real("epsilon", 1e-12F));
  return {convert(y, dtype), lengths, convert(sum, dtype)};
}

Values embed_and_normalise(const Node& node) {
  const int64_t mask_type = node.integer("mask_index_type", 1);
  if (mask_type != 0 && mask_type != 1) fail("mask_index_type {} is not supported", mask_type);
  return normalised_embeddings(node, node.get(8), node[2].dtype(),
                               [](size_t, Value stored) { return widened(stored); });
}

// The five quantised inputs are followed by the mask, their scales, and their zero points.
Values quantised_embed_and_normalise(const Node& node) {
  return normalised_embeddings(node, {}, abstract::float32, [&](size_t input, Value stored) {
    return Quantised{.levels = stored, .scale = node[input + 6], .zero = node[input + 11]}.real();
  });
}

constexpr Operator kMicrosoft[] = {
    {"com.microsoft.BiasGelu", with_bias_input<gelu>},
    {"com.microsoft.EmbedLayerNormalization", embed_and_normalise},
    {"com.microsoft.FastGelu", with_bias_input<gelu_tanh>},
    {"com.microsoft.FusedConv", fused_convolution},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.GatedAdd", gated_add},
    {"com.microsoft.GatedRMSNorm", widely<gated_rms_norm>},
    {"com.microsoft.QEmbedLayerNormalization", quantised_embed_and_normalise},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", with_bias_input<gelu>},
    {"com.microsoft.QuickGelu", widely<quick_gelu>},
};

}  // namespace

Family microsoft_operators() { return kMicrosoft; }

}  // namespace tenon::formats::onnx
