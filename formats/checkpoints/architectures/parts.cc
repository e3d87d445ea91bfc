#include "formats/checkpoints/architectures/parts.h"

namespace tenon::formats::checkpoints {
namespace {

constexpr std::pair<std::string_view, Activation> kActivations[] = {
    {"gelu", compiler::gelu},          {"gelu_fast", compiler::gelu_tanh},
    {"gelu_new", compiler::gelu_tanh}, {"gelu_pytorch_tanh", compiler::gelu_tanh},
    {"relu", compiler::relu},          {"silu", compiler::silu},
    {"swish", compiler::silu},
};

}  // namespace

HeadCounts HeadCounts::of(const Settings& settings, Defaults defaults) {
  if (settings.is_gguf()) defaults = {};
  HeadCounts heads{};
  heads.queries = settings.count({"num_attention_heads", "attention.head_count"}, defaults.queries);
  heads.keys = settings.count({"num_key_value_heads", "attention.head_count_kv"},
                              defaults.keys.value_or(heads.queries));
  heads.size =
      settings.count({"head_dim", "attention.key_length"},
                     defaults.size ? *defaults.size : settings.count(kWidth) / heads.queries);
  return heads;
}

QueryKeyValue project(const Layer& layer, Value x, const HeadCounts& heads) {
  const auto projection = [&](Name name, int64_t count) {
    const Value y = layer.linear(name, x);
    x.builder->require(y.dim(2), compiler::Relation::kEqual, count * heads.size,
                       fmt::format("the settings ask for {} heads of {}", count, heads.size));
    return by_heads(y, count);
  };
  return {.query = projection({"self_attn.q_proj", "attn_q"}, heads.queries),
          .key = projection({"self_attn.k_proj", "attn_k"}, heads.keys),
          .value = projection({"self_attn.v_proj", "attn_v"}, heads.keys)};
}

Activation activation_of(const Settings& settings, Name name, const std::string& fallback) {
  const std::string wanted = settings.text(name, fallback);
  std::string supported = "one of";
  for (const auto& [each, activation] : kActivations) {
    if (each == wanted) return activation;
    supported += fmt::format(" {}", each);
  }
  settings.refuse(name, supported);
}

Value gated_feed_forward(const Layer& layer, Value x, Activation activation) {
  const Value gate = layer.linear({"mlp.gate_proj", "ffn_gate"}, x),
              up = layer.linear({"mlp.up_proj", "ffn_up"}, x);
  const Value hidden = layer.cheap([&] { return up * activation(gate); });
  return layer.linear({"mlp.down_proj", "ffn_down"}, hidden);
}

std::optional<bool> is_listed_as_sliding(const Settings& settings, const Layer& layer) {
  constexpr Name kKinds = {"layer_types"}, kFlags = {.gguf = "attention.sliding_window_pattern"};
  const auto index = static_cast<size_t>(layer.index());
  if (const std::vector<double>* const flags = settings.list<double>(kFlags)) {
    if (index >= flags->size()) settings.refuse(kFlags, "a list with an item for each layer");
    return (*flags)[index] != 0;
  }
  if (!settings.has(kKinds)) return std::nullopt;
  const std::vector<std::string>* const kinds = settings.list<std::string>(kKinds);
  const std::string kind = kinds && index < kinds->size() ? (*kinds)[index] : "";
  if (kind != "sliding_attention" && kind != "full_attention") {
    settings.refuse(kKinds, "\"full_attention\" or \"sliding_attention\" for each layer");
  }
  return kind == "sliding_attention";
}

}  // namespace tenon::formats::checkpoints
