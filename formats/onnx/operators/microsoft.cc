// ONNX Runtime's own operators, which its optimiser and its model builder write into transformers.
// Its attentions, normalisations and quantised products stand with those families.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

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

Values embed_and_normalise(const Node& node) {
  const int64_t mask_type = node.integer("mask_index_type", 1);
  if (mask_type != 0 && mask_type != 1) fail("mask_index_type {} is not supported", mask_type);
  const Value words = node[0];
  require_rank(words, 2, "input_ids");
  const auto rows = [&](size_t table, Value ids) {
    const Shape shape{node[table].dim(0), node[2].dim(-1)};
    return widened(gather(with_shape(node[table], shape, "each embedding"), {ids}, 0));
  };
  Value places = iota(node.builder, words.dim(1));
  if (node.has(8)) {
    places = with_shape(node[8], {node[8].dim(0), words.dim(1)}, "position_ids");
    require_broadcasts(node.builder, places.shape(), words.shape());
  }
  Value sum = rows(2, words);
  sum = sum + rows(3, places);
  if (node.has(1) != node.has(4)) fail("needs both segment_ids and segment_embedding, or neither");
  if (node.has(1)) sum = sum + rows(4, with_shape(node[1], words.shape(), "segment_ids"));
  const Value lengths =
      node.has(7) ? squeeze(reduce_sum(with_shape(node[7], words.shape(), "the mask"), {1}), {1})
                  : full(node.builder, {words.dim(0)}, 0, abstract::int32);
  const Value y = layer_norm(sum, widened(node[5]), widened(node[6]), node.real("epsilon", 1e-12F));
  return {convert(y, node[2].dtype()), lengths, convert(sum, node[2].dtype())};
}

constexpr Operator kMicrosoft[] = {
    {"com.microsoft.BiasGelu", with_bias_input<gelu>},
    {"com.microsoft.EmbedLayerNormalization", embed_and_normalise},
    {"com.microsoft.FastGelu", with_bias_input<gelu_tanh>},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", with_bias_input<gelu>},
    {"com.microsoft.QuickGelu", widely<quick_gelu>},
};

}  // namespace

Family microsoft_operators() { return kMicrosoft; }

}  // namespace tenon::formats::onnx
