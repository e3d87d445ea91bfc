#include "formats/checkpoints/weights.h"

#include <fnmatch.h>

#include "compiler/numpy/axes.h"
#include "compiler/ops/table.h"

namespace tenon::formats::checkpoints {
namespace {

Value as_float32(Value stored, const compiler::BlockFormat* blocks) {
  return blocks ? decode_blocks(stored, *blocks) : convert(stored, abstract::float32);
}

}  // namespace

WeightStore::WeightStore(Builder& builder, StoredTensors tensors, Adapter adapter,
                         std::vector<std::string> trainable)
    : builder_(builder),
      tensors_(std::move(tensors)),
      adapter_scale_(adapter.scale),
      trainable_(std::move(trainable)) {
  for (auto& [name, stored] : adapter.tensors) {
    if (name.find(".lora_") == name.npos)
      fail("the adapter's tensor {} is no low-rank update, which is not supported",
           in_quotes(name));
    tensors_[name] = std::move(stored);
  }
}

Value WeightStore::declare(const std::string& name, const StoredWeights& stored) {
  const std::string& own_name = stored.name_in_file.empty() ? name : stored.name_in_file;
  bool is_trained = false;
  for (const std::string& pattern : trainable_) {
    if (fnmatch(pattern.c_str(), own_name.c_str(), 0) != 0) continue;
    matched_.insert(pattern);
    is_trained = true;
  }
  if (!is_trained) return builder_.constant(stored.constant, name);
  if (stored.blocks) fail("tensor {} is quantised, so it cannot be trained", in_quotes(own_name));
  const compiler::Integers& shape = stored.constant.shape;
  const compiler::Constant wide = builder_.environment().evaluate(
      "convert", {stored.constant}, {{"dtype", "f32"}}, abstract::float32, shape);
  return builder_.input({own_name, wide},
                        abstract::Tensor(abstract::float32, {shape.begin(), shape.end()}));
}

WeightStore::Weights WeightStore::take(const std::string& name, size_t rank) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("the tensor {} is missing", in_quotes(name));
  const StoredWeights& stored = found->second;
  const DType dtype = stored.constant.dtype;
  if (!stored.blocks && dtype != abstract::float32 && dtype != abstract::float16 &&
      dtype != abstract::bfloat16) {
    fail("tensor {} is {}, and must be f32, f16 or bf16", in_quotes(name), abstract::name(dtype));
  }
  if (stored.constant.shape.size() != rank || stored.constant.size() == 0) {
    fail("tensor {} must be a {} that is not empty", in_quotes(name),
         rank == 1 ? "vector" : "matrix");
  }
  Value& constant = taken_[name];
  if (!constant) constant = declare(name, stored);
  return {.constant = constant, .blocks = stored.blocks};
}

void WeightStore::refuse_unused() const {
  for (const auto& entry : tensors_) {
    if (taken_.contains(entry.first)) continue;
    fail("tensor {} has no place in this architecture, so this variant of it is not supported",
         in_quotes(entry.first));
  }
  for (const std::string& pattern : trainable_) {
    if (!matched_.contains(pattern)) fail("trainable: no tensor matches {}", in_quotes(pattern));
  }
}

std::string Module::enter(Name name, Value x) const {
  x.builder->set_label(full_name(name));
  return full_name(name);
}

Value Module::vector_called(const std::string& name) const {
  const WeightStore::Weights weights = store_.take(name, 1);
  return as_float32(weights.constant, weights.blocks);
}

Value Module::embedding(Name name, Value indices) const {
  const WeightStore::Weights table = store_.take(enter(name, indices) + ".weight", 2);
  return as_float32(gather(table.constant, {indices}, 0), table.blocks);
}

Value Module::multiplied(const std::string& layer, Value x, Axes axes) const {
  const WeightStore::Weights weights = store_.take(layer + ".weight", 2);
  if (weights.blocks) return matmul_blocks(x, weights.constant, *weights.blocks);
  const Value matrix =
      axes == Axes::kInputsByOutputs ? weights.constant : transpose(weights.constant, {1, 0});
  const bool is_narrow = matrix.dtype() != abstract::float32;
  return x.builder->apply(is_narrow ? compiler::kMatmulNarrow : compiler::kMatmul, {x, matrix});
}

Value Module::linear(Name name, Value x, Axes axes) const {
  const std::string layer = enter(name, x);
  Value update;
  if (store_.has(layer + ".lora_A.weight"))
    update =
        multiplied(layer + ".lora_B", multiplied(layer + ".lora_A", x) * store_.adapter_scale());
  Value y = multiplied(layer, x, axes);
  if (update) y = y + compiler::numpy::with_shape(update, y.shape(), "the adapter's update");
  if (!store_.has(layer + ".bias")) return y;
  return y + compiler::numpy::with_shape(vector_called(layer + ".bias"), {y.dim(-1)}, "the bias");
}

Value Module::rms_norm(Name name, Value x, double offset) const {
  const Value weight = vector_called(enter(name, x) + ".weight");
  const double epsilon = settings_.real({"rms_norm_eps", "attention.layer_norm_rms_epsilon"}, 1e-6);
  return compiler::rms_norm(x, offset == 0 ? weight : weight + offset, epsilon);
}

Value Module::layer_norm(Name name, Value x) const {
  const std::string layer = enter(name, x);
  const Value scale = vector_called(layer + ".weight"), bias = vector_called(layer + ".bias");
  const double epsilon =
      settings_.real({"layer_norm_epsilon", "attention.layer_norm_epsilon"}, 1e-5);
  return compiler::layer_norm(x, scale, bias, epsilon);
}

}  // namespace tenon::formats::checkpoints
