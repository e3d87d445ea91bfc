#include "formats/checkpoints/decoder.h"

#include <cmath>

#include "compiler/numpy/attention_builder.h"
#include "compiler/ops/directives.h"

namespace tenon::formats::checkpoints {
namespace {

constexpr Name kOutputLayer = {"lm_head", "output"};
constexpr int64_t kMostLayers = 1024;
constexpr int kStandInForCaches = 1;  // Its position among the inputs.

Value heads_first(Value x) { return transpose(x, {0, 2, 1, 3}); }

Value last_position(Value x, int64_t axis) { return slice_axis(x, axis, x.dim(axis) - 1, 1); }

}  // namespace

Layer::Layer(Decoder& decoder, std::string prefix, int64_t index, bool is_last)
    : Module(decoder.settings_, decoder.store_, std::move(prefix)),
      decoder_(decoder),
      index_(index),
      is_last_(is_last) {}

Value Layer::cheap(const std::function<Value()>& compute) const {
  if (!decoder_.store_.is_for_training()) return compute();
  Value result;
  compiler::remat(decoder_.builder(), [&] { result = compute(); });
  return result;
}

Value Layer::kept(Value x) const { return is_last_ ? last_position(x, 1) : x; }

Value Layer::attend(const QueryKeyValue& heads, const AttentionSettings& settings) const {
  decoder_.builder_.set_label(full_name({"attention", "attention"}));
  const Value keys = decoder_.extend_cache(fmt::format("{}.key", index_), heads_first(heads.key));
  const Value values =
      decoder_.extend_cache(fmt::format("{}.value", index_), heads_first(heads.value));
  Value bias = settings.window ? decoder_.window_bias(settings.window) : Value();
  if (bias && is_last_) bias = last_position(bias, 2);
  const double scale =
      settings.scale != 0 ? settings.scale : 1 / std::sqrt(*heads.query.dim(3).constant());
  return compiler::numpy::merge_heads(
      attention(heads_first(kept(heads.query)), keys, values, bias, scale, /*causal=*/true));
}

Decoder::Decoder(const Settings& settings, StoredTensors tensors, Adapter adapter,
                 std::vector<std::string> trainable, const compiler::Environment& environment,
                 DType cache_dtype)
    : Module(settings, store_, ""),
      settings_(settings),
      builder_(environment),
      store_(builder_, std::move(tensors), std::move(adapter), std::move(trainable)),
      cache_dtype_(cache_dtype),
      batch_(Dim::symbol("batch")),
      sequence_(Dim::symbol("sequence")),
      past_(store_.is_for_training() ? Dim(0) : Dim::symbol("past")),
      tokens_(
          builder_.input({"input_ids"}, abstract::Tensor(abstract::int64, {batch_, sequence_}))) {
  // Positions are wanted before any cache is declared. This binds their start until `finish`.
  builder_.input({}, abstract::Tensor(abstract::boolean, {past_}));
  builder_.set_label("input_ids");
  builder_.require(1, compiler::Relation::kLessEqual, sequence_, "there must be a token");
}

Value Decoder::embed_tokens(Name table) {
  // Of two tensors that are tied, a folder may keep either.
  const bool is_tied = settings_.flag({"tie_word_embeddings"}, false);
  token_table_ = is_tied && !has(table) && has(kOutputLayer) ? kOutputLayer : table;
  return embedding(token_table_, tokens_);
}

Value Decoder::positions() { return iota(builder_, sequence_) + size(builder_, past_); }

void Decoder::limit_positions(int64_t most) {
  builder_.set_label("input_ids");
  builder_.require(past_ + sequence_, compiler::Relation::kLessEqual, most,
                   fmt::format("the model has only {} positions", most));
}

std::vector<Layer> Decoder::layers(Name prefix, Name count) {
  const int64_t total = settings_.count(count);
  if (total > kMostLayers) settings_.refuse(count, fmt::format("at most {}", kMostLayers));
  std::vector<Layer> all;
  for (int64_t i = 0; i < total; ++i) {
    all.emplace_back(*this, fmt::format("{}.{}.", settings_.choose(prefix), i), i,
                     i == total - 1 && !store_.is_for_training());
  }
  return all;
}

Value Decoder::logits(Value x) {
  const bool is_tied = settings_.flag({"tie_word_embeddings"}, !has(kOutputLayer));
  if (is_tied && full_name(token_table_) != full_name(kOutputLayer)) {
    store_.ignore(full_name(kOutputLayer) + ".weight");
  }
  return linear(is_tied ? token_table_ : kOutputLayer,
                store_.is_for_training() ? x : squeeze(x, {1}));
}

Value Decoder::extend_cache(const std::string& name, Value added) {
  if (store_.is_for_training()) return added;
  const compiler::StatePair& pair =
      caches_.emplace_back(compiler::StatePair{"past_key_values." + name, "present." + name});
  const Value before = builder_.input(
      {pair.input}, abstract::Tensor(cache_dtype_, {batch_, added.dim(1), past_, added.dim(3)}));
  extended_.push_back(compiler::concat({before, convert(added, cache_dtype_)}, 2));
  return convert(extended_.back(), abstract::float32);
}

// [1, 1, sequence, keys]. Attention itself hides what comes later.
Value Decoder::window_bias(int64_t window) {
  const Value oldest = unsqueeze(positions() + size(builder_, 1 - window), {0, 1, 3});
  const Value is_seen = less_equal(oldest, iota(builder_, past_ + sequence_));
  return select(is_seen, scalar(builder_, 0, abstract::float32),
                scalar(builder_, -INFINITY, abstract::float32));
}

compiler::Program Decoder::finish(Value logits) {
  store_.refuse_unused();
  std::vector<compiler::Output> outputs = {{"logits"}};
  for (const compiler::StatePair& pair : caches_) outputs.push_back({pair.output});
  extended_.insert(extended_.begin(), logits);
  const compiler::Environment environment = builder_.environment();
  compiler::Program program = builder_.finish(std::move(outputs), extended_);
  program.inputs.erase(program.inputs.begin() + kStandInForCaches);
  program.main.parameters.erase(program.main.parameters.begin() + kStandInForCaches);
  return caches_.empty() ? program : pair_state(program, environment, caches_);
}

Value by_heads(Value x, int64_t heads) {
  const int64_t width = *x.dim(2).constant();
  if (width % heads != 0) fail("{} channels cannot be {} heads", width, heads);
  return reshape(x, {x.dim(0), x.dim(1), heads, width / heads});
}

}  // namespace tenon::formats::checkpoints
