// Loading a model, and what it takes and gives.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/sdk/ref.h"
#include "tenon/sdk/session.h"
#include "tenon/sdk/types.h"

namespace tenon {

// Which outputs of a model come back as which inputs of its next run. A session keeps those as
// state, and they leave the signature. The shape at which the state starts may follow the output's
// name, as in "next[batch, 16]".
struct StatePairs {
  using Names = std::map<std::string, std::string>;  // {input: output}

  StatePairs() = default;
  // "auto" pairs `past_key_values.*` with `present.*`; "none" pairs nothing.
  StatePairs(const char* rule);
  StatePairs(Names named) : names(std::move(named)) {}
  StatePairs(std::initializer_list<Names::value_type> named) : names(named) {}

  bool automatic = false;
  Names names;
};

// The tag is part of the linked names of the functions that take it, and changes when it grows.
struct [[gnu::abi_tag("v1_1")]] Options {
  std::string backend;            // "name" or "name:device". Empty takes the best one found.
  int threads = 0;                // 0 is one for each core that the process may use.
  std::string precision = "f32";  // Or "bf16", "int8", and on a GPU "tf32" or "f16".
  StatePairs state;
  std::optional<uint64_t> seed;           // For random operators that have none of their own.
  std::vector<std::string> plugin_paths;  // Files or folders, tried before TENON_PLUGIN_PATH.
  std::map<std::string, std::string> backend_options;  // Passed to each backend as they are.
  // Initializers of an ONNX model, by name or by a pattern such as "encoder.*", that become inputs
  // with defaults. See Model::parameters. Tensors of a language model or of its adapter are chosen
  // likewise; the model then has no cache, and gives the logits of every position.
  std::vector<std::string> trainable;
  size_t memory_budget = 0;  // The bytes that each session may allocate. 0 is no limit.
  double timeout = 0;        // The seconds that a run may take. 0 is no limit.
  bool optimise = true;      // Off runs the program as it was written, to track down a fault.
  // The outputs to compute, in this order. Empty is all of them.
  std::vector<std::string> outputs;
  // The values that named sizes will mostly have, as a hint to backends. Any size still runs.
  std::map<std::string, int64_t> likely_sizes;
  // A folder in which backends keep packed weights and compiled kernels for later loads, and the
  // bytes that it may hold. Empty is no cache.
  std::string cache;
  uint64_t cache_limit = uint64_t{16} << 30;
  std::string adapter;  // For a language model, the folder of a LoRA adapter in PEFT's format.
  bool outputs_on_device = false;  // A GPU keeps the outputs: see devices.h.
};

// An input, an output or a piece of state.
struct Port {
  std::string name;
  DType dtype;                 // Void for an output that is known only after the first run.
  std::optional<Shape> shape;  // None if the rank is not known. Of a sequence, its tensors' shape.
  bool is_list = false;
  bool is_optional = false;  // It may be none.
  bool has_default = false;  // It may be left out.

  // Such as `f32[batch, 384]` or `list<i64[?]>`.
  std::string type() const;
};

// A compiled program and its weights. Immutable; copies share it, and so may threads.
class Model {
 public:
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::vector<Port>& state() const;
  // The file's own keys: an ONNX model's `metadata_props`, or a checkpoint's text and numbers.
  const std::map<std::string, std::string>& metadata() const;
  // What loading found odd but could go on with, such as an attribute that no schema has.
  const std::vector<std::string>& warnings() const;
  // What runs on `reference` though that was not asked for. It is empty for a model that is
  // compiled only at its first run.
  const std::vector<Fallback>& fallbacks() const;

  // A session with fresh state, or with the state that Session::save wrote.
  Session session() const;
  Session session(const std::string& saved_state) const;

  // Writes the program as `.tn` text, and its weights to `path + ".safetensors"`.
  void save(const std::string& path) const;

  // Inside a traced function, runs the model as a part of it, so that both compile as one program.
  NamedArrays operator()(const NamedArrays& inputs, const NamedRefs& state = {}) const;
  // Refs with the state of a new session, for that call. A symbolic size that is not listed is 1.
  NamedRefs initial_state(const std::map<std::string, int64_t>& sizes = {}) const;

  // A new Ref for each floating-point input that has a default, as Options::trainable gives them.
  NamedRefs parameters() const;
  // Writes the model's ONNX file with the refs' contents as its initializers, whole or not at all.
  // Any other weights that lie in files of their own must be kept beside it.
  void save_onnx(const NamedRefs& parameters, const std::string& path) const;

 private:
  friend struct internal::Access;
  explicit Model(std::shared_ptr<const internal::ModelImpl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const internal::ModelImpl> impl_;
};

// Reads and compiles an ONNX model, a `.tn` program, a GGUF file or a Hugging Face folder.
Model load(const std::string& path, const Options& options = {});

// The same from a file's contents, which are copied. Weights in other files are looked for under
// `folder`; without one they are refused.
Model load_from_memory(std::string_view contents, const Options& options = {},
                       const std::optional<std::string>& folder = std::nullopt);

}  // namespace tenon
