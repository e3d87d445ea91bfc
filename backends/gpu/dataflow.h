// A region as the planner sees it: the host's graph, with sizes that it can compute on, rewritten
// into the operations that have kernels.
//
// Beyond the vocabulary there is `windows`: x[..., spatial...] as [..., taps..., positions...],
// with the attributes of `pool`, and the identity of `combine` for padding. And the result of
// `attention` may have its heads after its rows, which the attribute `heads_last` says.
// `dequantize` gives the [n, k] weights of `matmul_quantized` from its last three operands. It and
// `decode_blocks` may give any float, and a `matmul` may have a narrower float on its right than on
// its left.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/gpu/size.h"
#include "tenon/plugins/graph.h"

namespace tenon::gpu {

using ffi::DType;
using plugins::Node;

struct FlowTensor {
  DType dtype;
  Sizes shape;
  const void* constant = nullptr;
  int input = -1, output = -1;  // Its position among the region's, if any.
  void* packed = nullptr;       // Its buffer, if it is a constant that the region keeps itself.
  int origin = -1;              // The node of the host's graph that makes it, if any.
  bool strided = false;         // Whether it is an input that may have any strides.

  // Whether it is an input that only gather_pages reads. Its shape may promise more than it holds.
  bool is_pool = false;

  int producer = -1;
  std::vector<int> consumers = {};

  int rank() const { return static_cast<int>(shape.size()); }
  Size count() const { return product(shape); }
};

struct Dataflow {
  explicit Dataflow(const plugins::Graph& graph);

  int add_tensor(DType dtype, Sizes shape);
  // Drops the nodes that nothing needs, and works out the producers and consumers.
  void link();

  const FlowTensor& operand(const Node& node, size_t i) const { return tensors[node.operands[i]]; }
  const FlowTensor& result(const Node& node) const { return tensors[node.results[0]]; }
  // The node that makes a tensor, if it has that operation.
  const Node* made_by(int tensor, std::string_view op) const;
  // The one node that uses a tensor which is no output, if it has that operation.
  const Node* only_used_by(int tensor, std::string_view op) const;

  Sizes sizes_of(const Node& node, std::string_view attribute) const {
    return sizes->of(node.dims(attribute));
  }

  std::shared_ptr<planning::SizeTable> sizes = std::make_shared<planning::SizeTable>();
  std::vector<FlowTensor> tensors;
  std::vector<Node> nodes;
};

Node make_node(std::string op, std::vector<int> operands, int result,
               std::vector<plugins::Attribute> attributes = {});
plugins::Attribute integers_attribute(std::string name, std::span<const int64_t> values);

inline bool is_attention(const Node& node) {
  return node.op == "attention" || node.op == "masked_attention";
}

inline bool is_decoding(const Node& node) {
  return node.op == "dequantize" || node.op == "decode_blocks";
}

// The bits of the operands that may have any strides.
uint32_t strided_operands(const Node& node);

// Turns `conv` into a product of windows unless a library takes it, `pool` into a reduction of
// windows, and each product with narrow weights into a `matmul`. It has `attention` write the
// layout in which its result is wanted.
void lower(Dataflow& flow, const Abilities& abilities);

// Gives constant weights the layout and the dtype that products read fastest, and makes one product
// of those that share their left operand. `upload` returns a buffer that holds the bytes.
using Upload = std::function<void*(std::span<const char>)>;
void pack_weights(Dataflow& flow, const Abilities& abilities, const Upload& upload);

}  // namespace tenon::gpu
