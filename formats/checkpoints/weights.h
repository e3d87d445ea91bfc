// A checkpoint's tensors as layers of a program. Activations are float32, and matrices stay as
// narrow as they are stored.
#pragma once

#include <set>

#include "compiler/ops/ops.h"
#include "formats/checkpoints/settings.h"
#include "formats/checkpoints/stored_weights.h"

namespace tenon::formats::checkpoints {

using compiler::Builder;
using compiler::Dim;
using compiler::DType;
using compiler::fail;
using compiler::Value;

// The tensors of a checkpoint, each of which becomes one constant when it is first used.
class WeightStore {
 public:
  struct Weights {
    Value constant;
    const compiler::BlockFormat* blocks;
  };

  // Those whose names in their files match a pattern of `trainable` become float32 inputs instead.
  WeightStore(Builder& builder, StoredTensors tensors, Adapter adapter,
              std::vector<std::string> trainable);

  double adapter_scale() const { return adapter_scale_; }
  bool is_for_training() const { return !trainable_.empty(); }

  bool has(const std::string& name) const { return tensors_.contains(name); }
  Weights take(const std::string& name, size_t rank);
  void ignore(const std::string& name) { tensors_.erase(name); }
  // A tensor that the architecture has not asked for stands for something that it does not do.
  void refuse_unused() const;

 private:
  Value declare(const std::string& name, const StoredWeights& stored);

  Builder& builder_;
  StoredTensors tensors_;
  double adapter_scale_;
  std::vector<std::string> trainable_;
  std::set<std::string> matched_;  // Of those patterns.
  std::map<std::string, Value> taken_;
};

// How a matrix is stored.
enum class Axes { kOutputsByInputs, kInputsByOutputs };

// The layers whose tensors' names begin with one prefix. Each has a "weight", and perhaps a "bias".
class Module {
 public:
  Module(const Settings& settings, WeightStore& store, std::string prefix)
      : settings_(settings), store_(store), prefix_(std::move(prefix)) {}

  bool has(Name name) const { return store_.has(full_name(name) + ".weight"); }
  // Its weight, in float32.
  Value vector(Name name) const { return vector_called(full_name(name) + ".weight"); }
  Value embedding(Name name, Value indices) const;
  Value linear(Name name, Value x, Axes axes = Axes::kOutputsByInputs) const;
  // The scale is the weight plus `offset`.
  Value rms_norm(Name name, Value x, double offset = 0) const;
  Value layer_norm(Name name, Value x) const;

 protected:
  std::string full_name(Name name) const { return prefix_ + std::string(settings_.choose(name)); }

 private:
  Value vector_called(const std::string& name) const;
  Value multiplied(const std::string& layer, Value x, Axes axes = Axes::kOutputsByInputs) const;
  // Labels the nodes that follow, and returns the layer's full name.
  std::string enter(Name name, Value x) const;

  const Settings& settings_;
  WeightStore& store_;
  std::string prefix_;
};

}  // namespace tenon::formats::checkpoints
