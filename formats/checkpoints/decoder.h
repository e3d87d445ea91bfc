// What every architecture is built on: the tokens, their positions, the caches and the output.
// Activations are [batch, sequence, width], or by heads [batch, sequence, heads, size].
#pragma once

#include "compiler/passes/pipeline.h"
#include "formats/checkpoints/weights.h"

namespace tenon::formats::checkpoints {

class Decoder;

struct QueryKeyValue {
  Value query, key, value;  // By heads.
};

struct AttentionSettings {
  int64_t window = 0;  // The positions that each one sees, with itself. 0 is all before it.
  double scale = 0;    // 0 is one over the square root of a head's size.
};

// One of a decoder's repeated blocks.
class Layer : public Module {
 public:
  Layer(Decoder& decoder, std::string prefix, int64_t index, bool is_last);

  int64_t index() const { return index_; }

  // Appends the keys and values to this layer's cache, and attends to it causally. The heads of the
  // result are merged. Only the last position has logits, so in the last layer only that is kept.
  Value attend(const QueryKeyValue& heads, const AttentionSettings& settings = {}) const;
  // The positions of x that `attend` keeps.
  Value kept(Value x) const;
  // What `compute` gives. A gradient does that work again, and keeps none of its inner values.
  Value cheap(const std::function<Value()>& compute) const;

 private:
  Decoder& decoder_;
  int64_t index_;
  bool is_last_;
};

class Decoder : public Module {
 public:
  // With any that is `trainable`, it has no cache, and keeps every position.
  Decoder(const Settings& settings, StoredTensors tensors, Adapter adapter,
          std::vector<std::string> trainable, const compiler::Environment& environment,
          DType cache_dtype);

  const Settings& settings() const { return settings_; }
  Builder& builder() { return builder_; }

  // The rows of `table` for the tokens.
  Value embed_tokens(Name table);
  // i64[sequence]. They go on from the length of the cache.
  Value positions();
  // Makes a run fail that would pass this many positions.
  void limit_positions(int64_t most);
  // Their tensors' names begin with the prefix and a number.
  std::vector<Layer> layers(Name prefix, Name count);
  // The output layer, which may be the table of `embed_tokens`, on what the last layer has kept.
  Value logits(Value x);

  compiler::Program finish(Value logits);

 private:
  friend class Layer;

  // The whole cache, in float32, after `added` has been appended.
  Value extend_cache(const std::string& name, Value added);
  Value window_bias(int64_t window);

  const Settings& settings_;
  Builder builder_;
  WeightStore store_;
  const DType cache_dtype_;
  const Dim batch_, sequence_, past_;
  const Value tokens_;
  Name token_table_;
  std::vector<compiler::StatePair> caches_;
  compiler::Values extended_;  // One for each of `caches_`.
};

// [batch, sequence, heads * size] by heads.
Value by_heads(Value x, int64_t heads);

}  // namespace tenon::formats::checkpoints
