// The parts that most architectures have taken over from Llama, under the same names.
#pragma once

#include "formats/checkpoints/rope.h"

namespace tenon::formats::checkpoints {

inline constexpr Name kTokenTable = {"embed_tokens", "token_embd"};
inline constexpr Name kLayers = {"layers", "blk"};
inline constexpr Name kLayerCount = {"num_hidden_layers", "block_count"};
inline constexpr Name kWidth = {"hidden_size", "embedding_length"};
inline constexpr Name kWindow = {"sliding_window", "attention.sliding_window"};
inline constexpr Name kAttentionNorm = {"input_layernorm", "attn_norm"};
inline constexpr Name kQueryNorm = {"self_attn.q_norm", "attn_q_norm"};
inline constexpr Name kKeyNorm = {"self_attn.k_norm", "attn_k_norm"};
inline constexpr Name kAttentionOutput = {"self_attn.o_proj", "attn_output"};
inline constexpr Name kFeedForwardNorm = {"post_attention_layernorm", "ffn_norm"};
inline constexpr Name kFinalNorm = {"norm", "output_norm"};

struct HeadCounts {
  // What a folder's config means if it leaves a setting out. By default, each head of queries has
  // its own keys, and the heads share out the width.
  struct Defaults {
    std::optional<int64_t> queries = {}, keys = {}, size = {};
  };
  static HeadCounts of(const Settings& settings, Defaults defaults);

  int64_t queries, keys, size;
};

// The three projections of x.
QueryKeyValue project(const Layer& layer, Value x, const HeadCounts& heads);

using Activation = Value (*)(Value);
// The one that a setting names.
Activation activation_of(const Settings& settings, Name name, const std::string& fallback);

// down(activation(gate(x)) * up(x)).
Value gated_feed_forward(const Layer& layer, Value x, Activation activation);

// Whether the layer has a sliding window, if the settings list that for each layer.
std::optional<bool> is_listed_as_sliding(const Settings& settings, const Layer& layer);

}  // namespace tenon::formats::checkpoints
