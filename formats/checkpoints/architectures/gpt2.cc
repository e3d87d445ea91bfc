// GPT-2: learned positions, layer norms, and one projection for queries, keys and values.
#include <cmath>

#include "formats/checkpoints/architectures/architectures.h"
#include "formats/checkpoints/architectures/parts.h"

namespace tenon::formats::checkpoints {
namespace {

double gpt2_scale(const Settings& settings, const Layer& layer, int64_t head_size) {
  const double scale = settings.flag({"scale_attn_weights"}, true) ? 1 / std::sqrt(head_size) : 1;
  const bool falls = settings.flag({"scale_attn_by_inverse_layer_idx"}, false);
  return falls ? scale / static_cast<double>(layer.index() + 1) : scale;
}

}  // namespace

Value gpt2(Decoder& decoder) {
  const Settings& settings = decoder.settings();
  settings.refuse_if_set({"add_cross_attention"});
  const int64_t head_count = settings.count({"n_head", "attention.head_count"});
  const Activation activation = activation_of(settings, {"activation_function"}, "gelu_new");
  const Axes axes = settings.is_gguf() ? Axes::kOutputsByInputs : Axes::kInputsByOutputs;
  decoder.limit_positions(settings.count({"n_positions", "context_length"}, 1024));

  Value x = decoder.embed_tokens({"wte", "token_embd"});
  x = x + decoder.embedding({"wpe", "position_embd"}, decoder.positions());
  for (const Layer& layer : decoder.layers({"h", "blk"}, {"n_layer", "block_count"})) {
    Value y = layer.layer_norm({"ln_1", "attn_norm"}, x);
    y = by_heads(layer.linear({"attn.c_attn", "attn_qkv"}, y, axes), 3 * head_count);
    const auto third = [&](int which) { return slice_axis(y, 2, which * head_count, head_count); };
    const double scale = gpt2_scale(settings, layer, *y.dim(3).constant());
    y = layer.attend({.query = third(0), .key = third(1), .value = third(2)}, {.scale = scale});
    x = layer.kept(x);
    x = x + layer.linear({"attn.c_proj", "attn_output"}, y, axes);

    y = layer.layer_norm({"ln_2", "ffn_norm"}, x);
    y = activation(layer.linear({"mlp.c_fc", "ffn_up"}, y, axes));
    x = x + layer.linear({"mlp.c_proj", "ffn_down"}, y, axes);
  }
  return decoder.logits(decoder.layer_norm({"ln_f", "output_norm"}, x));
}

}  // namespace tenon::formats::checkpoints
