// Llama, which is also SmolLM2; and Mistral, which adds a sliding window.
#include "formats/checkpoints/architectures/architectures.h"
#include "formats/checkpoints/architectures/parts.h"

namespace tenon::formats::checkpoints {
namespace {

Value llama_with_window(Decoder& decoder, int64_t window) {
  const Settings& settings = decoder.settings();
  settings.refuse_if_set({.gguf = "expert_count"});
  const HeadCounts counts = HeadCounts::of(settings, {});
  const Activation activation = activation_of(settings, {"hidden_act"}, "silu");
  // GGUF reorders the rows of this architecture's queries and keys, so that pairs are neighbours.
  const Rope rope(decoder, counts.size, {.interleaved = settings.is_gguf()});

  Value x = decoder.embed_tokens(kTokenTable);
  for (const Layer& layer : decoder.layers(kLayers, kLayerCount)) {
    const QueryKeyValue heads = project(layer, layer.rms_norm(kAttentionNorm, x), counts);
    const Value attended = layer.attend(rope(heads), {.window = window});
    x = layer.kept(x);
    x = x + layer.linear(kAttentionOutput, attended);
    x = x + gated_feed_forward(layer, layer.rms_norm(kFeedForwardNorm, x), activation);
  }
  return decoder.logits(decoder.rms_norm(kFinalNorm, x));
}

}  // namespace

Value llama(Decoder& decoder) {
  return llama_with_window(decoder, decoder.settings().count({.gguf = kWindow.gguf}, 0, 0));
}

Value mistral(Decoder& decoder) {
  const Settings& settings = decoder.settings();
  return llama_with_window(decoder, settings.is_null(kWindow) ? 0 : settings.count(kWindow, 4096));
}

}  // namespace tenon::formats::checkpoints
