// Nodes of the IR as the plugin ABI's TenonGraph.
#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "compiler/ir/operation.h"
#include "runtime/host/services.h"
#include "tenon/plugins/abi.h"

namespace tenon::runtime {

using compiler::Dim;
using compiler::DType;
using compiler::Integers;
using compiler::Node;
using compiler::Program;
using compiler::Shape;
using compiler::ValueId;
using compiler::ValueIds;

// Nothing unless each of its symbols has a value.
std::optional<int64_t> likely_value(const Dim& size, const LikelySizes& sizes);

// Owns the graph's structs. It borrows names, labels, attributes and constants from its arguments.
class Offer {
 public:
  Offer() = default;
  // The outputs are the results for which `is_output` holds.
  Offer(const Program& program, std::span<const Node* const> nodes,
        const std::function<bool(ValueId)>& is_output);
  Offer(const Offer&) = delete;
  Offer& operator=(const Offer&) = delete;

  // Or, piece by piece. These return indices into the graph's values.
  int32_t add_input(DType dtype, const Shape& shape, const void* constant);
  int32_t add_result(DType dtype, const Shape& shape, bool is_output);
  TenonNode& add_node(std::string_view op, const compiler::Attributes& attributes,
                      std::vector<int32_t> operands, std::vector<int32_t> results,
                      const effects::EffectSet& effects = {});
  TenonDim add_dim(const Dim& dim);

  const TenonGraph& graph(const LikelySizes& likely = {});
  TenonNode& node(size_t i) { return nodes_[i]; }
  // The expression behind each of the graph's symbols.
  const Shape& symbols() const { return symbols_; }
  // The program's values behind the graph's inputs and outputs.
  const ValueIds& inputs() const { return input_ids_; }
  const ValueIds& outputs() const { return output_ids_; }

 private:
  int32_t add_value(DType dtype, const Shape& shape, const void* constant);
  const TenonDim* add_dims(const Shape& dims);
  const TenonAttribute* add_attribute(const compiler::Attribute& attribute);

  TenonGraph graph_{};
  Shape symbols_;
  Integers likely_symbols_;
  std::unordered_map<Dim, int64_t> symbol_indices_;
  ValueIds input_ids_, output_ids_;
  std::vector<int32_t> inputs_, outputs_;
  std::vector<const TenonTensorInfo*> value_pointers_;
  std::vector<const TenonNode*> node_pointers_;
  // Deques, so that what the structs point to stays where it is.
  std::deque<TenonTensorInfo> values_;
  std::deque<TenonNode> nodes_;
  std::deque<TenonAttribute> attributes_;
  std::deque<std::vector<const TenonAttribute*>> attribute_lists_;
  std::deque<std::vector<TenonDim>> dims_;
  std::deque<std::vector<int32_t>> indices_;
};

}  // namespace tenon::runtime
