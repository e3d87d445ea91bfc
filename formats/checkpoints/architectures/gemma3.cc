// Gemma 3: a norm on each side of each part, and mostly layers that see only a sliding window.
#include <cmath>

#include "formats/checkpoints/architectures/architectures.h"
#include "formats/checkpoints/architectures/parts.h"

namespace tenon::formats::checkpoints {
namespace {

int64_t gemma_window(const Settings& settings, const Layer& layer) {
  const int64_t window = settings.count(kWindow, settings.is_gguf() ? 0 : 4096, 0);
  if (const std::optional<bool> slides = is_listed_as_sliding(settings, layer)) {
    return *slides ? window : 0;
  }
  const int64_t period =
      settings.count({"sliding_window_pattern", "attention.sliding_window_pattern"}, 6);
  return (layer.index() + 1) % period == 0 ? 0 : window;
}

double gemma_scale(const Settings& settings, const HeadCounts& counts) {
  if (!settings.is_gguf()) return 1 / std::sqrt(settings.real({"query_pre_attn_scalar"}, 256));
  // GGUF seldom states it. By that format's convention, it then goes by the number of layers.
  const bool is_by_width = settings.count(kLayerCount) == 62;
  const int64_t size = is_by_width ? settings.count(kWidth) / counts.queries : counts.size;
  return settings.real({.gguf = "attention.scale"}, 1 / std::sqrt(size));
}

}  // namespace

Value gemma3(Decoder& decoder) {
  const Settings& settings = decoder.settings();
  settings.refuse_if_set({"attn_logit_softcapping", "attn_logit_softcapping"});
  settings.refuse_if_set({"use_bidirectional_attention"});
  const HeadCounts counts = HeadCounts::of(settings, {.queries = 8, .keys = 4, .size = 256});
  const Activation activation = activation_of(settings, {"hidden_activation"}, "gelu_pytorch_tanh");
  const double scale = gemma_scale(settings, counts);
  const Rope global_rope(decoder, counts.size, {.default_base = 1e6});
  const Rope local_rope(decoder, counts.size,
                        {.base = {"rope_local_base_freq", "rope.freq_base_swa"},
                         .layer_type = "sliding_attention",
                         .is_scaled = false});
  // A norm's scale is one more than its weight, which GGUF has already added.
  const auto norm = [&](const Module& module, Name name, Value x) {
    return module.rms_norm(name, x, settings.is_gguf() ? 0 : 1);
  };

  Value x = decoder.embed_tokens(kTokenTable);
  x = x * std::sqrt(*x.dim(2).constant());
  for (const Layer& layer : decoder.layers(kLayers, kLayerCount)) {
    const int64_t window = gemma_window(settings, layer);
    const Rope& rope = window ? local_rope : global_rope;
    QueryKeyValue heads = project(layer, norm(layer, kAttentionNorm, x), counts);
    heads.query = norm(layer, kQueryNorm, heads.query);
    heads.key = norm(layer, kKeyNorm, heads.key);
    Value y = layer.attend(rope(heads), {.window = window, .scale = scale});
    y = norm(layer, {"post_attention_layernorm", "post_attention_norm"},
             layer.linear(kAttentionOutput, y));
    x = layer.kept(x) + y;

    y = gated_feed_forward(layer, norm(layer, {"pre_feedforward_layernorm", "ffn_norm"}, x),
                           activation);
    x = x + norm(layer, {"post_feedforward_layernorm", "post_ffw_norm"}, y);
  }
  const Value logits = decoder.logits(norm(decoder, kFinalNorm, x));
  const double cap = settings.real({"final_logit_softcapping", "final_logit_softcapping"}, 0);
  return cap == 0 ? logits : tanh(logits / cap) * cap;
}

}  // namespace tenon::formats::checkpoints
