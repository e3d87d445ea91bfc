// From a file's contents to a program that is ready to run.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/passes/pipeline.h"
#include "formats/onnx/import.h"
#include "runtime/model.h"
#include "tenon/plugins/loader.h"
#include "tenon/sdk/model.h"

namespace tenon::internal {

// An ONNX model, a `.tn` program, or a language model's checkpoint.
struct Source {
  static Source open(const std::string& path);
  static Source copy_of(std::string_view contents, const std::optional<std::string>& folder);

  enum class Format { kNone, kOnnx, kText, kCheckpoint };
  Format format() const;
  std::map<std::string, std::string> metadata() const;

  formats::OnnxBytes contents;
  std::string path;                  // Empty for one from memory.
  std::optional<std::string> place;  // The path beside which its weight files are.
  bool is_folder = false;            // It then has no contents.
};

struct Compilation {
  compiler::Program program;  // From before it was optimised, so that it can still be transformed.
  std::shared_ptr<const runtime::Model> placed;
  std::vector<std::string> warnings;  // Of backends that others stand in for.
};

// The plugins that were found, and the user's options. Each method is one stage.
class Pipeline {
 public:
  explicit Pipeline(Options options);

  const Options& options() const { return options_; }
  const compiler::Environment& environment() const { return environment_; }

  // May throw formats::DeferredImport, to ask for more in `known`.
  compiler::Program read(const Source& source, formats::OnnxOptions known = {}) const;
  // Pairs the state, and keeps only the outputs that were asked for.
  compiler::Program apply_signature(compiler::Program program) const;
  std::shared_ptr<const Compilation> compile(compiler::Program program,
                                             runtime::StateUse use) const;

  // What `apply_signature` will do. Only the program's inputs and outputs are looked at.
  std::vector<compiler::StatePair> state_pairs(const compiler::Program& program) const;
  std::vector<compiler::Output> visible_outputs(
      std::vector<compiler::Output> all, const std::vector<compiler::StatePair>& pairs) const;

 private:
  std::vector<std::string> outputs_to_import(const std::vector<std::string>& all) const;

  Options options_;
  plugins::Discovery discovery_;
  compiler::Environment environment_;
};

// A copy.
compiler::Constant constant_of(ffi::TensorView tensor);
// Shares the constant's elements.
Tensor tensor_of(const compiler::Constant& constant);

}  // namespace tenon::internal
