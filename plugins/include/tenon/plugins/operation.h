// Operations that a plugin adds to the vocabulary.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tenon/plugins/abi.h"
#include "tenon/plugins/graph.h"

namespace tenon::plugins {

// What a shape rule sees of one node, and how it answers. To refuse the node, throw.
class Inference {
 public:
  const Node& node() const { return graph_.nodes[0]; }
  const Value& operand(size_t index) const { return graph_.operand(node(), index); }

  Dim add(Dim a, Dim b) { return combine(TENON_DIM_ADD, a, b); }
  Dim subtract(Dim a, Dim b) { return combine(TENON_DIM_SUBTRACT, a, b); }
  Dim multiply(Dim a, Dim b) { return combine(TENON_DIM_MULTIPLY, a, b); }
  Dim floor_div(Dim a, Dim b) { return combine(TENON_DIM_FLOOR_DIVIDE, a, b); }
  Dim min(Dim a, Dim b) { return combine(TENON_DIM_MIN, a, b); }
  Dim max(Dim a, Dim b) { return combine(TENON_DIM_MAX, a, b); }

  // A size that depends on data. The kernel allocates a result that has one. Each use is a size
  // of its own, so do not compare it.
  Dim unknown() { return combine(TENON_DIM_UNKNOWN, 0, 0); }

  // Has the host prove the equality, or else check it before each run.
  void require_equal(Dim a, Dim b) { host_->require_equal(host_, a, b); }

  void add_result(DType dtype, const Shape& shape) {
    const std::vector<TenonDim> dims(shape.begin(), shape.end());
    host_->add_result(host_, dtype, static_cast<int32_t>(dims.size()), dims.data());
  }

 private:
  friend struct detail::Access;
  explicit Inference(TenonInference& host) : host_(&host), graph_(*host.graph) {}

  Dim combine(int32_t how, Dim a, Dim b) { return host_->combine(host_, how, a, b); }

  TenonInference* host_;
  Graph graph_;
};

struct Operation {
  std::string name;  // "domain.Name", as in an ONNX file.
  int operand_count = 1;
  void (*shape_rule)(Inference&) = nullptr;
  std::vector<int32_t> effects = {};  // One for each operand; empty if all are only read.
};

// The shape rule of an operation whose one result has the type of its first operand.
inline void like_first_operand(Inference& inference) {
  inference.add_result(inference.operand(0).dtype, inference.operand(0).shape);
}

}  // namespace tenon::plugins
