// Qwen2, whose projections have biases; and Qwen3, which normalises its queries and keys instead.
#include "formats/checkpoints/architectures/architectures.h"
#include "formats/checkpoints/architectures/parts.h"

namespace tenon::formats::checkpoints {
namespace {

// If there is a window, it is in the upper layers.
int64_t qwen_window(const Settings& settings, const Layer& layer) {
  if (!settings.flag({"use_sliding_window"}, false) || settings.is_null(kWindow)) return 0;
  const bool is_upper = layer.index() >= settings.count({"max_window_layers"}, 28, 0);
  return is_listed_as_sliding(settings, layer).value_or(is_upper) ? settings.count(kWindow, 4096)
                                                                  : 0;
}

Value qwen(Decoder& decoder, const HeadCounts& counts, bool normalises_heads) {
  const Settings& settings = decoder.settings();
  settings.refuse_if_set({"dual_chunk_attention_config"});
  const Activation activation = activation_of(settings, {"hidden_act"}, "silu");
  const Rope rope(decoder, counts.size);

  Value x = decoder.embed_tokens(kTokenTable);
  for (const Layer& layer : decoder.layers(kLayers, kLayerCount)) {
    QueryKeyValue heads = project(layer, layer.rms_norm(kAttentionNorm, x), counts);
    if (normalises_heads) {
      heads.query = layer.rms_norm(kQueryNorm, heads.query);
      heads.key = layer.rms_norm(kKeyNorm, heads.key);
    }
    const Value attended = layer.attend(rope(heads), {.window = qwen_window(settings, layer)});
    x = layer.kept(x);
    x = x + layer.linear(kAttentionOutput, attended);
    x = x + gated_feed_forward(layer, layer.rms_norm(kFeedForwardNorm, x), activation);
  }
  return decoder.logits(decoder.rms_norm(kFinalNorm, x));
}

}  // namespace

Value qwen2(Decoder& decoder) {
  return qwen(decoder, HeadCounts::of(decoder.settings(), {}), /*normalises_heads=*/false);
}

Value qwen3(Decoder& decoder) {
  return qwen(decoder, HeadCounts::of(decoder.settings(), {.size = 128}),
              /*normalises_heads=*/true);
}

}  // namespace tenon::formats::checkpoints
