// Reads ONNX models. Every difference between opsets is settled here.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/builder.h"

namespace tenon::formats {

// The contents of a model file. Constants of the program point into them.
struct OnnxBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  bool mapped = false;  // They lie in a read-only file mapping.
};

struct OnnxOptions {
  // What a DeferredImport asked for, by input name. The inputs stay in the program's signature.
  std::map<std::string, compiler::Constant> values;
  std::map<std::string, int> ranks;  // For a sequence or an optional, the rank of its tensors.
  std::map<std::string, compiler::Integers> shapes;

  // The inputs that will be paired with outputs, and so take their first sizes from other inputs.
  std::vector<std::string> state;

  // If set, only these outputs are imported, with the nodes that they need. It is given the names
  // of all of them, and returns those to keep.
  std::function<std::vector<std::string>(const std::vector<std::string>&)> choose_outputs;

  // Patterns, as for a shell, of floating-point initializers that become inputs with defaults.
  std::vector<std::string> trainable;

  // Fixes the numbers of the random operators that have no seed of their own.
  std::optional<uint64_t> seed;

  // If set, receives what is odd about the model, even when the import is then deferred.
  std::vector<std::string>* warnings = nullptr;
};

// Ranks are static in a program, so a model cannot be compiled before the first run if an input
// declares no rank, or if a rank or an attribute depends on an input's value (axes given as an
// input) or shape (Squeeze without axes). Import it again with those in OnnxOptions; that may throw
// again, to ask for more.
class DeferredImport : public compiler::Error {
 public:
  using Error::Error;

  std::vector<std::string> values;  // The inputs whose values are needed.
  std::vector<std::string> ranks;   // The inputs whose ranks are needed.
  std::vector<std::string> shapes;  // The inputs whose shapes are needed.

  // The model's signature. An input without a rank is described as having rank 0.
  std::vector<compiler::Input> inputs;
  compiler::Types input_types;
  std::vector<compiler::Output> outputs;
};

// Weights in other files are looked for beside `path`; without one, they are refused. Throws a
// compiler::Error that lists every missing operator, or else every independent fault.
//
// A model that draws random numbers gets one more input, after its own: a ref with a fallback,
// which counts the draws.
compiler::Program import_onnx(const OnnxBytes& model, const std::optional<std::string>& path,
                              const compiler::Environment& environment,
                              const OnnxOptions& options = {});

// The model's file with other contents for these initializers of its main graph.
std::string replace_initializers(std::string_view model,
                                 const std::map<std::string, std::string_view>& contents);

}  // namespace tenon::formats
