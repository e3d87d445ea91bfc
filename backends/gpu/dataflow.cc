#include "backends/gpu/dataflow.h"

#include <algorithm>
#include <numeric>

#include "backends/gpu/scalars.h"

namespace tenon::gpu {
namespace {

class Lowering {
 public:
  Lowering(Dataflow& flow, const Abilities& abilities) : flow_(flow), abilities_(abilities) {}

  void run() {
    std::vector<bool> merged(flow_.nodes.size());
    for (size_t i = 0; i < flow_.nodes.size(); ++i) {
      const Node& node = flow_.nodes[i];
      if (merged[i]) continue;
      if (node.op == "conv" && !suits_library(node)) {
        conv(node);
      } else if (node.op == "matmul_narrow") {
        lowered_.push_back(make_node("matmul", node.operands, node.results[0]));
      } else if (node.op.starts_with("matmul_")) {
        coded_product(node);
      } else if (node.op == "pool") {
        pool(node);
      } else if (const Node* transpose = transpose_of_heads(node)) {
        merged[transpose - flow_.nodes.data()] = true;
        lowered_.push_back(node);
        lowered_.back().results = transpose->results;
        lowered_.back().attributes.push_back({"heads_last"});
      } else {
        lowered_.push_back(node);
      }
    }
    flow_.nodes = std::move(lowered_);
    flow_.link();
  }

 private:
  const Node* transpose_of_heads(const Node& node) const {
    const Node* next =
        is_attention(node) ? flow_.only_used_by(node.results[0], "transpose") : nullptr;
    const std::vector<int64_t> swap{0, 2, 1, 3};
    return next && next->integers("permutation") == swap ? next : nullptr;
  }

  int add(const char* op, std::vector<int> operands, Sizes shape,
          std::vector<plugins::Attribute> attributes = {}) {
    const int result = flow_.add_tensor(flow_.tensors[operands[0]].dtype, std::move(shape));
    lowered_.push_back(make_node(op, std::move(operands), result, std::move(attributes)));
    return result;
  }

  int windows(const Node& node, const Sizes& taps, std::vector<plugins::Attribute> attributes) {
    const Sizes &x = flow_.operand(node, 0).shape, &result = flow_.result(node).shape;
    Sizes shape(x.begin(), x.end() - taps.size());
    shape.insert(shape.end(), taps.begin(), taps.end());
    shape.insert(shape.end(), result.end() - taps.size(), result.end());
    return add("windows", {node.operands[0]}, shape, std::move(attributes));
  }

  static bool is_all(const Node& node, const char* attribute, int64_t value) {
    return std::ranges::all_of(node.dims(attribute),
                               [&](plugins::Dim dim) { return dim == value; });
  }

  bool suits_library(const Node& conv) const {
    const FlowTensor& weights = flow_.operand(conv, 1);
    return abilities_.has_network_library && is_half(weights.dtype) && weights.rank() == 4 &&
           weights.count().constant().value_or(0) > 0;
  }

  void coded_product(const Node& node) {
    const FlowTensor x = flow_.operand(node, 0);
    const Size columns = flow_.result(node).shape.back();
    const int weights = flow_.add_tensor(
        x.dtype == ffi::float32 ? abilities_.weight_dtype : x.dtype, {columns, x.shape.back()});
    lowered_.push_back(make_node(node.op == "matmul_blocks" ? "decode_blocks" : "dequantize",
                                 {node.operands.begin() + 1, node.operands.end()}, weights,
                                 node.attributes));
    const int64_t swap[] = {1, 0};
    const int right = add("transpose", {weights}, {x.shape.back(), columns},
                          {integers_attribute("permutation", swap)});
    lowered_.push_back(make_node("matmul", {node.operands[0], right}, node.results[0]));
  }

  // result[batch, group, feature, position] = weights[group, feature, :] · columns[batch, group, :,
  // position]
  void conv(const Node& node) {
    const Sizes weights = flow_.operand(node, 1).shape, result = flow_.result(node).shape;
    const Sizes taps(weights.begin() + 2, weights.end());
    const Size groups = node.integer("groups"), features = ceil_div(weights[0], groups);
    const Size depth = weights[1] * product(taps);
    const Size positions = product(std::span(result).subspan(2));
    int columns = node.operands[0];
    if (product(taps) != 1 || !is_all(node, "strides", 1) || !is_all(node, "low", 0) ||
        !is_all(node, "high", 0)) {
      std::vector<plugins::Attribute> attributes = node.attributes;
      attributes.push_back({.name = "combine", .kind = TENON_ATTRIBUTE_TEXT, .text = "add"});
      columns = windows(node, taps, attributes);
    }
    const int left = add("reshape", {node.operands[1]}, {groups, features, depth});
    const int right = add("reshape", {columns}, {result[0], groups, depth, positions});
    const int sums = add("matmul", {left, right}, {result[0], groups, features, positions});
    lowered_.push_back(make_node("reshape", {sums}, node.results[0]));
  }

  void pool(const Node& node) {
    const Sizes taps = flow_.sizes_of(node, "window");
    std::vector<int64_t> axes(taps.size());
    std::iota(axes.begin(), axes.end(), flow_.result(node).rank() - std::ssize(taps));
    const int all = windows(node, taps, node.attributes);
    lowered_.push_back(make_node(node.text("combine") == "max" ? "reduce_max" : "reduce_sum", {all},
                                 node.results[0], {integers_attribute("axes", axes)}));
  }

  Dataflow& flow_;
  const Abilities& abilities_;
  std::vector<Node> lowered_;
};

}  // namespace

uint32_t strided_operands(const Node& node) {
  if (is_attention(node)) return 0b110;
  return node.op == "copy" || node.op == "store" || node.op == "slice" || node.op == "gather";
}

Dataflow::Dataflow(const plugins::Graph& graph) : nodes(graph.nodes) {
  for (const plugins::Value& value : graph.values) {
    tensors.push_back({.dtype = value.dtype,
                       .shape = sizes->of(value.shape),
                       .constant = value.constant,
                       .input = value.input,
                       .output = value.output,
                       .origin = value.producer});
  }
  for (const Node& node : nodes) {
    for (size_t i = 0; i < node.operands.size() && i < 32; ++i) {
      FlowTensor& operand = tensors[node.operands[i]];
      operand.strided |= operand.input >= 0 && !operand.constant && strided_operands(node) >> i & 1;
    }
  }
  link();
  for (int i = 0; i < std::ssize(tensors); ++i) {
    const auto reads_pages = [&](int user) {
      return nodes[user].op == "gather_pages" && nodes[user].operands[0] == i;
    };
    tensors[i].is_pool = tensors[i].input >= 0 && !tensors[i].constant &&
                         !tensors[i].consumers.empty() &&
                         std::ranges::all_of(tensors[i].consumers, reads_pages);
  }
}

int Dataflow::add_tensor(DType dtype, Sizes shape) {
  tensors.push_back({dtype, std::move(shape)});
  return static_cast<int>(tensors.size()) - 1;
}

void Dataflow::link() {
  std::vector<bool> needed(tensors.size());
  std::vector<Node> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_needed = [&](int made) { return needed[made] || tensors[made].output >= 0; };
    if (!node->results.empty() && std::ranges::none_of(node->results, is_needed)) continue;
    for (const int operand : node->operands) needed[operand] = true;
    kept.push_back(std::move(*node));
  }
  nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  for (FlowTensor& tensor : tensors) {
    tensor.producer = -1;
    tensor.consumers.clear();
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const int made : nodes[i].results) tensors[made].producer = i;
    for (const int operand : nodes[i].operands) tensors[operand].consumers.push_back(i);
  }
}

const Node* Dataflow::made_by(int tensor, std::string_view op) const {
  const int producer = tensors[tensor].producer;
  return producer >= 0 && nodes[producer].op == op ? &nodes[producer] : nullptr;
}

const Node* Dataflow::only_used_by(int tensor, std::string_view op) const {
  const FlowTensor& used = tensors[tensor];
  if (used.output >= 0 || used.consumers.size() != 1) return nullptr;
  return nodes[used.consumers[0]].op == op ? &nodes[used.consumers[0]] : nullptr;
}

Node make_node(std::string op, std::vector<int> operands, int result,
               std::vector<plugins::Attribute> attributes) {
  return {.op = std::move(op),
          .operands = std::move(operands),
          .results = {result},
          .attributes = std::move(attributes)};
}

plugins::Attribute integers_attribute(std::string name, std::span<const int64_t> values) {
  return {std::move(name), TENON_ATTRIBUTE_INTEGERS, {values.begin(), values.end()}};
}

void lower(Dataflow& flow, const Abilities& abilities) { Lowering(flow, abilities).run(); }

}  // namespace tenon::gpu
