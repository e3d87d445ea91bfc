#include "backends/cpu/fusion.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/maps.h"

namespace tenon::cpu {
namespace {

// A power that is a product goes by that product's name, and has no second operand.
std::string_view kernel_name(const Graph& graph, const Node& node) {
  if (node.op != "pow") return node.op;
  const plugins::Value& power = graph.operand(node, 1);
  if (!power.constant || power.dtype != ffi::float32 ||
      std::ranges::count(power.shape, plugins::Dim(1)) != power.rank())
    return node.op;
  float value;
  std::memcpy(&value, power.constant, sizeof value);
  return value == 2 ? "square" : value == 3 ? "cube" : "pow";
}

std::span<const int> terms_of(const Graph& graph, const Node& node) {
  return std::span(node.operands)
      .first(kernel_name(graph, node) == node.op ? node.operands.size() : 1);
}

// The values that some nodes read and do not make, in order of first use.
std::vector<int> outside_values(const Graph& graph, std::span<const int> nodes) {
  std::vector<int> values;
  for (const int node : nodes) {
    for (const int value : terms_of(graph, graph.nodes[node])) {
      if (std::ranges::count(nodes, graph.values[value].producer) +
              std::ranges::count(values, value) ==
          0)
        values.push_back(value);
    }
  }
  return values;
}

std::vector<Chain::Link> links_of(const Lowering& lowering, std::span<const int> nodes,
                                  const std::vector<int>& outside) {
  const Graph& graph = lowering.graph;
  std::vector<Chain::Link> links;
  for (const int index : nodes) {
    const Node& node = graph.nodes[index];
    links.push_back({map_of(lowering.plan.engine().kernels, graph, node),
                     static_cast<int64_t>(ffi::size_of(graph.result(node).dtype))});
    for (const int value : terms_of(graph, node)) {
      const auto maker = std::ranges::find(nodes, graph.values[value].producer);
      links.back().terms.push_back(static_cast<int>(
          maker != nodes.end() ? kMaxOperands + (maker - nodes.begin())
                               : 1 + (std::ranges::find(outside, value) - outside.begin())));
    }
  }
  return links;
}

// The chain that has every use of the node's result, at that result's own shape; or -1.
int sole_user(const Graph& graph, const Node& node, const std::vector<int>& chain_of) {
  if (node.results.empty()) return -1;
  const plugins::Value& value = graph.result(node);
  if (value.output >= 0 || value.consumers.empty()) return -1;
  const int chain = chain_of[value.consumers[0]];
  const bool is_sole =
      std::ranges::all_of(value.consumers, [&](int user) { return chain_of[user] == chain; });
  return is_sole && chain >= 0 && graph.result(graph.nodes[value.consumers[0]]).shape == value.shape
             ? chain
             : -1;
}

}  // namespace

const Map* map_of(const Kernels& kernels, const Graph& graph, const Node& node) {
  if (node.operands.empty() || node.results.size() != 1) return nullptr;
  return find_map(kernels, kernel_name(graph, node), graph.values[node.operands.back()].dtype,
                  graph.result(node).dtype);
}

std::vector<Fusion> find_fusions(const Graph& graph) {
  std::vector<Fusion> fusions;
  std::vector<int> chain_of(graph.nodes.size(), -1);
  for (int i = static_cast<int>(graph.nodes.size()); i-- > 0;) {
    const int user = sole_user(graph, graph.nodes[i], chain_of);
    if (const Operation* const operation = find_operation(graph.nodes[i].op)) {
      if (operation->has_epilogue && user >= 0 && fusions[user].head < 0) fusions[user].head = i;
      continue;
    }
    if (user >= 0) {
      std::vector<int> longer = fusions[user].nodes;
      longer.insert(longer.begin(), i);
      if (longer.size() <= Chain::kMaxLinks &&
          outside_values(graph, longer).size() < kMaxOperands) {
        fusions[chain_of[i] = user].nodes = std::move(longer);
        continue;
      }
    }
    chain_of[i] = static_cast<int>(fusions.size());
    fusions.push_back({{i}});
  }
  return fusions;
}

void lower_chain(Lowering& lowering, const Fusion& fusion) {
  const Node& last = lowering.graph.nodes[fusion.nodes.back()];
  const std::vector<int> outside = outside_values(lowering.graph, fusion.nodes);
  std::vector<Tensor> operands(1);
  for (const int value : outside) operands.push_back(lowering.tensor(value));

  // The result lies as its largest operand does, unless it is an output.
  const Tensor largest = *std::ranges::max_element(
      operands.begin() + 1, operands.end(), {},
      [&](const Tensor& x) { return lowering.sizes.guess(lowering.sizes.product(x.shape)); });
  const Axes order =
      memory_order(lowering.sizes, broadcast(lowering.sizes, largest, lowering.result_shape(last)));
  operands[0] =
      lowering.allocate_result(last, lowering.graph.result(last).output >= 0 ? Axes() : order);
  add_chain(lowering.plan, std::move(operands), links_of(lowering, fusion.nodes, outside));
}

Epilogue::Epilogue(Lowering& lowering, const Node& node, const Axes& order, bool product_helps) {
  const Graph& graph = lowering.graph;
  Sizes& sizes = lowering.sizes;
  Tensor result = lowering.allocate_result(node, order);
  const Shape shape = permuted(result, order).shape;
  const Shape flat = {sizes.product(std::span(shape).first(shape.size() - 1)), shape.back()};
  const auto as_matrix = [&](const Tensor& x) {
    return reshaped(sizes, permuted(broadcast(sizes, x, result.shape), order), flat);
  };
  operands_ = {*as_matrix(result)};

  const Fusion* const fusion = lowering.fusion_after(node);
  if (!fusion) return;
  const Node& last = graph.nodes[fusion->nodes.back()];
  const auto fits = [&](int value) { return as_matrix(lowering.tensor(value)).has_value(); };
  if (ffi::size_of(graph.result(last).dtype) != sizeof(float) ||
      !std::ranges::all_of(outside_values(graph, fusion->nodes), fits))
    return;

  // The product takes the leading nodes that it can, as long as nothing else needs what is between.
  std::vector<int> nodes = fusion->nodes;
  const Node* done = &node;
  while (product_helps && !relu_ && done != &last) {
    const Node* const next = graph.only_consumer(done->results[0]);
    if (!next) break;
    if (next->op == "add") {
      const int other = next->operands[next->operands[0] == done->results[0]];
      if (addend_ || other == done->results[0] || lowering.tensor(other).buffer < 0) break;
      const Tensor term = *as_matrix(lowering.tensor(other));
      if (!term.has_unit_stride(1)) break;
      (!bias_ && (term.strides[0] == 0 || flat[0] == 1) ? bias_ : addend_) = term;
    } else if (next->op == "relu") {
      relu_ = true;
    } else {
      break;
    }
    std::erase(nodes, graph.index_of(*next));
    lowering.define(*(done = next), result);
  }
  if (nodes.empty()) return;

  const std::vector<int> outside = outside_values(graph, nodes);
  for (const int value : outside) operands_.push_back(*as_matrix(lowering.tensor(value)));
  rest_.emplace(operands_, links_of(lowering, nodes, outside));
  result.dtype = graph.result(last).dtype;
  lowering.define(last, result);
}

std::vector<Tensor> Epilogue::uses() const {
  std::vector<Tensor> all = operands_;
  if (bias_) all.push_back(*bias_);
  if (addend_) all.push_back(*addend_);
  return all;
}

float* Epilogue::target(const Frame& frame, int64_t row, int64_t column) const {
  return frame.data<float>(operands_[0]) + row * pitch(frame) + column;
}

void Epilogue::request(const Frame& frame, int64_t row, int64_t column,
                       PanelProduct& product) const {
  if (bias_) product.bias = frame.data<float>(*bias_) + column;
  if (addend_) {
    product.addend_pitch = frame(addend_->strides[0]);
    product.addend = frame.data<float>(*addend_) + row * product.addend_pitch + column;
  }
  product.relu = relu_;
}

void Epilogue::finish(const Frame& frame, int64_t row, int64_t column, int64_t rows,
                      int64_t columns) const {
  if (!rest_) return;
  Lines lines[kMaxOperands];
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Tensor& x = operands_[i];
    lines[i] = {nullptr, frame(x.strides[0]) * x.width(), frame(x.strides[1]) * x.width()};
    lines[i].data = frame.data(x) + row * lines[i].row + column * lines[i].column;
  }
  rest_->run(frame.kernels, lines, rows, columns);
}

}  // namespace tenon::cpu
