#include "formats/checkpoints/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/ops/rotary.h"

namespace tenon::formats::checkpoints {
namespace {

constexpr int64_t kLargestHead = 4096;

// The frequency of each pair, in radians for each position.
class Frequencies {
 public:
  Frequencies(const Settings& settings, int64_t head_size, const RopeSettings& rope)
      : settings_(settings), group_(group_of(settings, rope)) {
    const std::string own_base = key("rope_theta");
    const double base = settings.real({own_base}, settings.real(rope.base, rope.default_base));
    for (int64_t i = 0; i < head_size; i += 2) {
      values.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(head_size)));
    }
    refuse_partial_rotation(head_size);
    if (rope.is_scaled || group_.ends_with(rope.layer_type)) scale();
  }

  std::vector<double> values;

 private:
  // The object of a folder's config that has the settings. Version 5 of transformers renamed it.
  static std::string group_of(const Settings& settings, const RopeSettings& rope) {
    const std::string by_layer = fmt::format("rope_parameters.{}", rope.layer_type);
    if (settings.has({by_layer})) return by_layer;
    if (!rope.is_scaled) return "";
    return settings.has({"rope_scaling"}) ? "rope_scaling" : "rope_parameters";
  }

  std::string key(std::string_view name) const { return fmt::format("{}.{}", group_, name); }

  void refuse_partial_rotation(int64_t head_size) const {
    for (const std::string& name :
         {std::string("partial_rotary_factor"), key("partial_rotary_factor")}) {
      if (settings_.real({name}, 1) != 1) settings_.refuse({name}, "1");
    }
    constexpr Name kRotated = {.gguf = "rope.dimension_count"};
    if (settings_.count(kRotated, head_size) != head_size)
      settings_.refuse(kRotated, "a head's size");
  }

  void scale() {
    const std::string kind_key = key(
        settings_.has({key("type")}) && !settings_.has({key("rope_type")}) ? "type" : "rope_type");
    const std::string factor_key = key("factor");
    const Name kind_name = {kind_key, "rope.scaling.type"};
    const Name factor = {factor_key, "rope.scaling.factor"};
    const std::string kind = settings_.text(kind_name, settings_.is_gguf() ? "linear" : "default");
    if (kind == "linear") {
      const double divisor =
          settings_.real(factor, settings_.real({.gguf = "rope.scale_linear"}, 1));
      for (double& value : values) value /= divisor;
    } else if (kind == "llama3") {
      slow_long_waves(settings_.real(factor));
    } else if (kind != "default" && kind != "none") {
      settings_.refuse(kind_name, "\"linear\" or \"llama3\"");
    }
  }

  // A pair that turned seldom in the original context is slowed, and one that turned often is not.
  void slow_long_waves(double factor) {
    const double context = settings_.real({key("original_max_position_embeddings")});
    const double few = settings_.real({key("low_freq_factor")});
    const double many = settings_.real({key("high_freq_factor")});
    for (double& value : values) {
      const double turns = context * value / (2 * std::numbers::pi);
      const double kept = turns <= few ? 0 : turns >= many ? 1 : (turns - few) / (many - few);
      value *= kept + (1 - kept) / factor;
    }
  }

  const Settings& settings_;
  const std::string group_;
};

}  // namespace

Rope::Rope(Decoder& decoder, int64_t head_size, const RopeSettings& settings)
    : interleaved_(settings.interleaved) {
  if (head_size < 2 || head_size % 2 != 0 || head_size > kLargestHead) {
    fail("a head's size must be even and at most {}, not {}", kLargestHead, head_size);
  }
  Builder& builder = decoder.builder();
  builder.set_label("rope");
  const std::vector<double> exact = Frequencies(decoder.settings(), head_size, settings).values;
  const std::vector<float> rounded(exact.begin(), exact.end());
  Value frequencies = builder.constant(
      compiler::Constant::copy_of(abstract::float32, {std::ssize(rounded)}, rounded.data()));
  // GGUF gives Llama 3's scaling as a divisor for each pair.
  constexpr Name kDivisors = {"rope_freqs", "rope_freqs"};
  if (decoder.has(kDivisors)) frequencies = frequencies / decoder.vector(kDivisors);
  const Value positions = convert(decoder.positions(), abstract::float32);
  const Value angles = unsqueeze(positions, {0, 2, 3}) * frequencies;
  cosines_ = cos(angles);
  sines_ = sin(angles);
}

QueryKeyValue Rope::operator()(const QueryKeyValue& heads) const {
  return {.query = rotary(heads.query, cosines_, sines_, interleaved_),
          .key = rotary(heads.key, cosines_, sines_, interleaved_),
          .value = heads.value};
}

}  // namespace tenon::formats::checkpoints
