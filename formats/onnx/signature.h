#pragma once

#include <map>
#include <set>

#include "formats/onnx/node.h"
#include "formats/onnx/weights.h"

namespace tenon::formats::onnx {

// A declared type, whose sizes are constant or unknown. An optional is a list. Without a declared
// shape, tensors have `rank`; without that too, the result is the empty Type.
Type declared_type(const TypeProto& declared, std::optional<int> rank = {});

// The model's inputs and outputs, and what the import has to ask about the inputs.
class Signature {
 public:
  // Adds the inputs to the builder. Throws a DeferredImport if one has no rank.
  Signature(const ModelProto& model, Weights& weights, const OnnxOptions& options,
            Builder& builder);

  // What each input's name stands for: its parameter, or its value if the options give one.
  const std::vector<Input>& inputs() const { return inputs_; }
  const Values& arguments() const { return arguments_; }

  // Throw a DeferredImport for the inputs that decide this value or size, if there are any.
  void defer_for(Value value) const;
  void defer_for(const Dim& size) const;

 private:
  struct Needs {
    std::set<size_t> values, ranks, shapes;  // Positions of inputs.
  };

  void add_input(const ValueInfoProto& declared, std::optional<Constant> fallback, Needs& needs);
  void add_trainable(const std::string& pattern, Weights& weights);
  void add_needs(const Dim& size, Needs& needs) const;
  void defer(const Needs& needs) const;

  const GraphProto& graph_;
  const OnnxOptions& options_;
  Builder& builder_;
  std::map<std::string_view, std::string_view> for_one_branch_;
  std::set<std::string_view> only_expanded_, sizes_of_state_;
  std::vector<Input> inputs_;
  Values parameters_, arguments_;
};

}  // namespace tenon::formats::onnx
